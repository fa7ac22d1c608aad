#include "data/layout/global_rows.h"

#include <algorithm>

#include "runtime/error.h"

namespace shardwood {

GlobalRowMap GlobalRowMap::Agree(Communicator& comm, std::size_t n_rows,
                                 std::vector<RowRun> const& declared) {
  std::size_t n_declared = 0;
  for (auto const& run : declared) n_declared += run.size;
  GlobalRowMap global_rows{declared};
  if (!comm.Any(n_declared > 0)) {
    auto const sizes = comm.AllGather(std::vector{n_rows});
    global_rows.runs = {{0, n_rows}};
    for (int rank = 0; rank < comm.Rank(); ++rank) {
      global_rows.runs[0].global_begin += sizes[rank][0];
    }
  } else if (n_declared != n_rows) {
    Fail("Global row numbers were given for ", n_declared, " rows, but the matrix has ", n_rows,
         ".");
  }
  std::erase_if(global_rows.runs, [](RowRun run) { return run.size == 0; });

  std::vector<RowRun> all;
  for (auto const& runs : comm.AllGather(global_rows.runs)) {
    all.insert(all.end(), runs.begin(), runs.end());
  }
  std::sort(all.begin(), all.end(),
            [](RowRun a, RowRun b) { return a.global_begin < b.global_begin; });
  std::size_t total = 0;
  for (auto const& run : all) {
    if (run.global_begin != total) {
      Fail("The workers' global row numbers have a gap or an overlap at row ",
           std::min(total, run.global_begin), ".");
    }
    total += run.size;
  }
  global_rows.other_rows = total - n_rows;
  return global_rows;
}

}  // namespace shardwood

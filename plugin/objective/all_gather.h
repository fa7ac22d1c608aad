// Brings the rows of all workers into each worker's host memory, in the order of their global row
// numbers, where the layout can no longer affect a result.
//
// This is for the few objectives and metrics that must sort all rows together: Cox regression, ams,
// and ranking on a matrix without queries. All others leave the rows on their shards.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "collective/communicator.h"
#include "data/fields.h"
#include "data/layout/column.h"
#include "objective/labels.h"
#include "runtime/algorithms.h"
#include "runtime/execution_context.h"
#include "runtime/math.h"
#include "runtime/threads.h"

namespace shardwood {

/// How many of the gathered rows a CPU thread takes at a time.
constexpr std::size_t kHostGrain = 4096;

/// The value of each global row, from a column of width 1.
inline std::vector<float> AllGatherRows(Communicator& comm, Column<float> const& column) {
  auto const& layout = *column.Rows();
  if (!comm.IsDistributed() && layout.GlobalRows() == GlobalRowMap{}) return column.ToHost();
  auto const shards = comm.AllGather(layout.Shards());
  auto const values = comm.AllGather(column.ToHost());
  std::vector<float> all(layout.TotalRows());
  for (std::size_t worker = 0; worker < shards.size(); ++worker) {
    for (auto const& shard : shards[worker]) {
      if (shard.Size() == 0) continue;
      std::copy_n(&values[worker][shard.begin], shard.Size(), &all[shard.global_begin]);
    }
  }
  return all;
}

/// The weight of each global row, which is 1 if the matrix has no weights.
inline std::vector<float> AllGatherWeights(Communicator& comm, Fields const& fields) {
  return fields.weights ? AllGatherRows(comm, fields.weights)
                        : std::vector<float>(fields.layout->TotalRows(), 1);
}

/// The reverse of `AllGatherRows`. `all` has a value for each global row, and `out`, a column of
/// width 1, gets those of this worker's rows.
template <typename T>
void UploadOwnRows(std::vector<T> const& all, Column<T>* out) {
  auto const& layout = *out->Rows();
  layout.Devices().Run([&](int rank, Stream& stream) {
    for (auto const& shard : layout.ShardsOn(rank)) {
      if (shard.Size() == 0) continue;
      stream.Upload(out->On(shard), &all[shard.global_begin], shard.Size() * sizeof(T));
    }
  });
}

/// The rows [0, n_rows) by ascending `key(row)`, which is a float. The sort is stable.
template <typename Key>
std::vector<std::uint32_t> ArgSortOnHost(ExecutionContext& context, std::size_t n_rows,
                                         Key const& key) {
  RequireSortable(n_rows);
  std::vector<std::uint64_t> keys(n_rows);
  ParallelFor(n_rows, kHostGrain, [&](std::size_t row) { keys[row] = OrderedBits(key(row)); });
  std::vector<std::uint32_t> order(n_rows);
  std::iota(order.begin(), order.end(), 0);
  auto& cpu = context.On(Device::Cpu());
  StreamScope const scope{cpu};
  SortPairs(cpu, keys, order, 32);
  return order;
}

}  // namespace shardwood

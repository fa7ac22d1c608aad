// Numbers the rows of all workers of a distributed job. Random choices, such as row sampling, go by
// these global numbers, and so do not depend on which worker holds a row.
#pragma once

#include <cstddef>
#include <vector>

#include "collective/communicator.h"

namespace shardwood {

/// Rows that are consecutive both on this worker and in the global numbering.
struct RowRun {
  std::size_t global_begin;
  std::size_t size;

  bool operator==(RowRun const&) const = default;
};

struct GlobalRowMap {
  /// This worker's rows, as they follow each other here. Empty outside a distributed job, and on a
  /// worker without rows.
  std::vector<RowRun> runs;
  std::size_t other_rows = 0;  ///< How many rows the other workers have together.

  /// If no worker has `declared` any runs, the rows are numbered worker after worker. Otherwise
  /// this throws unless the runs of all workers cover each global row once.
  static GlobalRowMap Agree(Communicator& comm, std::size_t n_rows,
                            std::vector<RowRun> const& declared);

  bool operator==(GlobalRowMap const&) const = default;
};

}  // namespace shardwood

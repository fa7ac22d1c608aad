// Where one process's rows stand among those of a distributed job.
#pragma once

#include <cstddef>
#include <vector>

namespace shardwood {

/// Rows that follow each other both in this process and globally.
struct RowRun {
  std::size_t global_begin;
  std::size_t size;

  bool operator==(RowRun const&) const = default;
};

struct GlobalRowMap {
  std::vector<RowRun> runs;  ///< In this process's order. None: it has all rows, or no rows.
  std::size_t other_rows = 0;

  /// A collective. Without `declared` runs in any process, the rows are numbered in rank order.
  /// Throws unless the runs of all processes cover each global row once.
  static GlobalRowMap Agree(std::size_t n_rows, std::vector<RowRun> const& declared);

  bool operator==(GlobalRowMap const&) const = default;
};

}  // namespace shardwood

// What a matrix holds for each row besides its features.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "data/layout/column.h"

namespace shardwood {

/// Views of the host's vectors. Each is empty if it was not set.
struct HostFields {
  std::size_t n_rows = 0;
  std::span<float const> labels;   ///< [row][label]
  std::span<float const> weights;  ///< One a query if there are queries, and otherwise one a row.
  std::span<float const> lower_bounds;
  std::span<float const> upper_bounds;
  std::span<float const> base_margins;     ///< [row][output]
  std::span<std::uint32_t const> queries;  ///< Each query's first row, and then `n_rows`.
};

/// A hash of each field. The host has no change counter.
struct FieldHashes {
  std::size_t labels = 0;
  std::size_t weights = 0;
  std::size_t bounds = 0;
  std::size_t base_margins = 0;
  std::size_t queries = 0;

  static FieldHashes Of(HostFields const& host);
  bool operator==(FieldHashes const&) const = default;
};

/// Columns that were not set are absent.
struct Fields {
  LayoutPtr layout;
  Column<float> labels;
  Column<float> weights;  ///< One a row. A query's weight is repeated for each of its rows.
  Column<float> lower_bounds;
  Column<float> upper_bounds;
  Column<float> base_margins;
  std::vector<std::uint32_t> queries;
  std::vector<float> query_weights;  ///< Empty unless there are both queries and weights.
  bool own_weights_zero = false;     ///< In this process.
  bool all_weights_zero = false;

  FieldHashes hashes;
  /// Process-wide unique for these values. Moving them to another layout keeps it.
  std::uint64_t version = 0;

  /// Moves the rows to `to`, and uploads those fields of `host` that have changed.
  void Update(LayoutPtr const& to, HostFields const& host, FieldHashes const& host_hashes);
  /// A collective, after `Update`. Checks that all processes have the same fields, gives one
  /// without rows empty columns of the others' widths, and starts a new version everywhere.
  void Agree();
  void Reshard(LayoutPtr const& to);
};

}  // namespace shardwood

// Which rows lie where.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "collective/group.h"

namespace shardwood {

/// Row numbers inside a shard have 32 bits.
constexpr std::size_t kMaxShardRows = (std::size_t{1} << 31) - 1;
/// Kernels give each shard one index of a grid dimension.
constexpr int kMaxShards = 65535;

/// A range of global rows. It may be empty, and never cuts a query group.
struct Shard {
  int rank;
  std::size_t begin;
  std::size_t end;
  std::size_t offset;  ///< Of its first row among the rank's rows.

  [[nodiscard]] std::size_t Size() const { return end - begin; }
  bool operator==(Shard const&) const = default;
};

/// A rank keeps the rows of its shards back to back, in global order. Immutable.
class Layout {
 public:
  /// Cuts the rows into `n_shards` near-equal shards and deals them round-robin.
  /// `queries` holds the first row of each query group and then `n_rows`, or nothing.
  Layout(Group& group, int n_shards, std::size_t n_rows,
         std::span<std::uint32_t const> queries = {});

  [[nodiscard]] Group& Devices() const { return *group_; }
  [[nodiscard]] std::size_t Rows() const { return shards_.back().end; }
  [[nodiscard]] std::size_t RowsOn(int rank) const;
  /// In row order.
  [[nodiscard]] std::vector<Shard> const& Shards() const { return shards_; }
  [[nodiscard]] std::vector<Shard> const& ShardsOn(int rank) const { return by_rank_[rank]; }

  bool operator==(Layout const&) const = default;

 private:
  Group* group_;
  std::vector<Shard> shards_;
  std::vector<std::vector<Shard>> by_rank_;
};

using LayoutPtr = std::shared_ptr<Layout const>;

}  // namespace shardwood

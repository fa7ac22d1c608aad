// Which rows lie where.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "collective/device_group.h"
#include "data/layout/global_rows.h"

namespace shardwood {

/// Row numbers inside a shard have 31 bits.
constexpr std::size_t kMaxShardRows = (std::size_t{1} << 31) - 1;
/// Kernels give each shard one index of a grid dimension.
constexpr int kMaxShards = 65535;

/// A range of this process's rows. It may be empty, and never cuts a query group.
struct Shard {
  int rank;
  std::size_t begin;
  std::size_t end;
  std::size_t offset;        ///< Of its first row among the rank's rows.
  std::size_t global_begin;  ///< Of its first row among the rows of all processes.

  [[nodiscard]] std::size_t Size() const { return end - begin; }
  bool operator==(Shard const&) const = default;
};

/// The rows up to `end` go to `rank`.
struct RowAssignment {
  int rank;
  std::size_t end;
};

/// `n_shards` near-equal shards, dealt round-robin.
std::vector<RowAssignment> AssignEvenly(int n_ranks, int n_shards, std::size_t n_rows);

/// A rank keeps the rows of its shards back to back, in their order. Immutable.
class Layout {
 public:
  /// Each deal's end moves up to a query's. `queries` holds each query's first row and then the
  /// number of rows, or nothing. A shard is also cut where its global numbers jump.
  Layout(DeviceGroup& group, std::vector<RowAssignment> const& assignments, std::span<std::uint32_t const> queries = {},
         GlobalRowMap global_rows = {});
  Layout(DeviceGroup& group, int n_shards, std::size_t n_rows)
      : Layout{group, AssignEvenly(group.Size(), n_shards, n_rows)} {}

  [[nodiscard]] DeviceGroup& Devices() const { return *group_; }
  /// In this process.
  [[nodiscard]] std::size_t Rows() const { return shards_.back().end; }
  /// In all processes.
  [[nodiscard]] std::size_t TotalRows() const { return Rows() + global_rows_.other_rows; }
  [[nodiscard]] std::size_t RowsOn(int rank) const;
  [[nodiscard]] GlobalRowMap const& GlobalRows() const { return global_rows_; }
  /// In row order.
  [[nodiscard]] std::vector<Shard> const& Shards() const { return shards_; }
  [[nodiscard]] std::vector<Shard> const& ShardsOn(int rank) const { return by_rank_[rank]; }

  bool operator==(Layout const&) const = default;

 private:
  void Append(int rank, std::size_t end, std::size_t global_begin);

  DeviceGroup* group_;
  GlobalRowMap global_rows_;
  std::vector<Shard> shards_;
  std::vector<std::vector<Shard>> by_rank_;
};

using LayoutPtr = std::shared_ptr<Layout const>;

}  // namespace shardwood

// Which rows of a matrix lie on which device. The rows are cut into shards, and each shard belongs
// to one rank of a device group.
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

/// A range of this process's rows. It may be empty, and never cuts a query in two.
struct Shard {
  int rank;  ///< In the layout's device group.
  std::size_t begin;
  std::size_t end;
  std::size_t offset;        ///< The place of its first row among the rank's rows.
  std::size_t global_begin;  ///< The place of its first row among the rows of all workers.

  [[nodiscard]] std::size_t Size() const { return end - begin; }
  bool operator==(Shard const&) const = default;
};

/// In a list of these, the rows from the previous `end` up to this one go to `rank`.
struct RowAssignment {
  int rank;
  std::size_t end;
};

/// `n_shards` shards of near-equal size, assigned to the ranks round-robin.
std::vector<RowAssignment> AssignEvenly(int n_ranks, int n_shards, std::size_t n_rows);

/// How many of `n_rows` each rank gets: equal shares, except that a rank gets no more than its
/// capacity while another has room. Rows for which none has room are shared equally.
std::vector<std::size_t> ShareRows(std::span<std::size_t const> capacities, std::size_t n_rows);

/// `AssignEvenly`, unless that gives a rank more than its capacity. Then the ranks get their rows
/// by `ShareRows`, in the same number of shards. There must be a shard for each rank.
std::vector<RowAssignment> AssignWithin(std::span<std::size_t const> capacities, int n_shards,
                                        std::size_t n_rows);

/// A rank stores the rows of its shards back to back, in row order. A layout never changes. Two are
/// equal if they have the same shards on the same streams.
class Layout {
 public:
  /// Makes a shard of each assignment, with two corrections. An end that falls inside a query moves
  /// up to that query's end. And a shard is cut in two wherever its global row numbers jump.
  ///
  /// `queries` holds each query's first row and then the number of rows, or else nothing.
  Layout(DeviceGroup& group, std::vector<RowAssignment> const& assignments,
         std::span<std::uint32_t const> queries = {}, GlobalRowMap global_rows = {});
  Layout(DeviceGroup& group, int n_shards, std::size_t n_rows)
      : Layout{group, AssignEvenly(group.Size(), n_shards, n_rows)} {}

  /// The same shards on the same devices, with the streams of `context`. See `StreamHandover`.
  [[nodiscard]] Layout WithContext(ExecutionContext& context) const;

  [[nodiscard]] DeviceGroup& Devices() const { return *group_; }
  /// In this process.
  [[nodiscard]] std::size_t Rows() const { return shards_.back().end; }
  /// On all workers together.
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

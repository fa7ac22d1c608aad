// Partitioning: moving the rows into the children of the nodes that a step has split.
//
// The rows themselves stay where they are. Each has a position, which is the number of its node,
// and a pass reads and updates all positions in row order. The same pass writes a list of the rows
// of each node whose histogram will be built.
#pragma once

#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// This bit of a position says that sampling has left the row out. It still moves down the tree, to
/// get its leaf, but it is never listed.
constexpr std::uint32_t kUnsampled = 1U << 31;

struct RowMove {
  std::uint32_t position;
  std::uint32_t listed;  ///< 1 if the row belongs in the list of its new node, and otherwise 0.
};

SHARDWOOD_HD inline std::uint32_t NodeAt(std::uint32_t position) { return position & ~kUnsampled; }

/// A position in two bytes, with `kUnsampled` as their top bit. That saves a GPU traffic in trees
/// that have few enough nodes.
struct ShortPosition {
  static constexpr std::uint32_t kMostNodes = 1 << 15;
  std::uint16_t bits;

  SHARDWOOD_HD explicit ShortPosition(std::uint32_t position)
      : bits{static_cast<std::uint16_t>(position | position >> 16)} {}
  SHARDWOOD_HD explicit operator std::uint32_t() const {
    // Extending the sign copies the top bit to `kUnsampled`.
    return static_cast<std::int16_t>(bits) & (kUnsampled | (kMostNodes - 1));
  }
};

/// 1 if `kUnsampled`, the top bit, is clear, and otherwise 0.
SHARDWOOD_HD inline std::uint32_t IsSampled(std::uint32_t position) {
  return ~position / kUnsampled;
}

/// The position of a row before its first move. `row` counts among the device's rows.
SHARDWOOD_HD inline std::uint32_t FirstPosition(TreeView const& tree, std::size_t row) {
  if (!tree.is_sampled) return kRoot;
  for (std::uint32_t target = 0; target < tree.gradients.n_targets; ++target) {
    auto const pair = tree.gradients.Of(target)[row];
    if (pair.grad != 0 || pair.hess != 0) return kRoot;
  }
  return kRoot | kUnsampled;
}

template <BinFormat kFormat>
SHARDWOOD_HD std::uint32_t CodeFor(PartitionRule rule, BinsView const& bins, std::size_t row) {
  return bins.CodeAt<kFormat>(row, rule.column, rule.column);
}

/// All ones if `condition` holds, and otherwise zero. The empty `asm` hides where the mask came
/// from. The CPU's compiler would otherwise turn it back into a branch, which the CPU cannot
/// predict.
SHARDWOOD_HD inline std::uint32_t MaskIf(bool condition) {
  auto mask = 0U - static_cast<std::uint32_t>(condition);
#ifndef __CUDA_ARCH__
  asm("" : "+r"(mask));
#endif
  return mask;
}

/// Moves a row one level down, if its node has been split. `code` is the row's bin in the split's
/// feature. Left to itself, the CPU's compiler would call it for every row.
template <bool kHasCategories = true>
[[gnu::always_inline]] SHARDWOOD_HD inline RowMove Descend(NodeTable const& nodes,
                                                           PartitionRule rule, std::uint32_t code,
                                                           std::uint32_t position) {
  auto const flags = rule.left_and_flags;
  auto right = MaskIf(code >= rule.bin);
  if (kHasCategories && (flags & PartitionRule::kCategorical) != 0 && code < rule.n_bins) {
    right = MaskIf((nodes.Categories(NodeAt(position))[code / 32] & CategoryBit(code)) != 0);
  }
  // A missing value's code is above every threshold, so `right` is set for it. This clears it if
  // the default is left, which is bit 0 of the flags, and reduces the mask to 0 or 1.
  static_assert(PartitionRule::kDefaultLeft == 1);
  right &= ~(MaskIf(code >= rule.n_bins) & flags) & 1;
  // The bits of the old position that stay: all if the node is not split, or else `kUnsampled`.
  auto const stays = MaskIf(flags == 0) | kUnsampled;
  return {(position & stays) | (((flags >> PartitionRule::kFlagBits) + right) & ~stays),
          static_cast<std::uint32_t>((flags & (PartitionRule::kListsLeft << right)) != 0) &
              IsSampled(position)};
}

template <BinFormat kFormat>
[[gnu::always_inline]] SHARDWOOD_HD inline RowMove MoveRow(TreeView const& tree,
                                                           BinsView const& bins, std::size_t row,
                                                           std::uint32_t position) {
  auto const rule = tree.partition_rules[NodeAt(position)];
  return Descend(tree.nodes, rule, CodeFor<kFormat>(rule, bins, row), position);
}

/// Reserves `count` consecutive places in the row list of `node`, and returns the first. A left
/// child's range grows upwards and a right child's downwards. See `RowRange`.
SHARDWOOD_HD inline std::uint32_t ReserveInList(TreeView const& tree, std::uint32_t node,
                                                std::uint32_t shard, std::uint32_t count) {
  auto& range = tree.Range(node, shard);
  return node % 2 == 0 ? AtomicAdd(&range.end, count) : AtomicAdd(&range.begin, -count) - count;
}

/// Queues moving the rows into the nodes that `batch` made. `first` says that none has moved yet.
void PartitionRows(Stream& stream, TreeView const& tree, SplitBatch batch, bool first);

namespace gpu {
void PartitionRows(Stream& stream, TreeView const& tree, SplitBatch batch, bool first);
}

}  // namespace shardwood

// Moving rows down the tree. Each row keeps its node's number, so rows stay in place and are read
// in order. Only the rows of the nodes whose histograms are built get listed.
#pragma once

#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/state.h"

namespace shardwood {

/// In a position: the row has no gradient, so no list needs it.
constexpr std::uint32_t kUnsampled = 1U << 31;

struct Move {
  std::uint32_t position;
  std::uint32_t listed;  ///< 0 or 1.
};

SHARDWOOD_HD inline std::uint32_t NodeAt(std::uint32_t position) { return position & ~kUnsampled; }

/// 0 or 1.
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
SHARDWOOD_HD std::uint32_t CodeFor(Rule rule, BinsView const& bins, std::size_t row) {
  return bins.CodeAt<kFormat>(row, rule.column, rule.column);
}

/// All ones if `condition` holds. The CPU's compiler cannot turn it back into a branch, which no
/// predictor could guess.
SHARDWOOD_HD inline std::uint32_t MaskIf(bool condition) {
  auto mask = 0U - static_cast<std::uint32_t>(condition);
#ifndef __CUDA_ARCH__
  asm("" : "+r"(mask));
#endif
  return mask;
}

/// Takes a row with this `code` one level down, if its node has been split.
SHARDWOOD_HD inline Move Descend(Records const& nodes, Rule rule, std::uint32_t code,
                                 std::uint32_t position) {
  auto const flags = rule.left_and_flags;
  auto right = MaskIf(code >= rule.bin);
  if ((flags & Rule::kCategorical) != 0 && code < rule.n_bins) {
    right = MaskIf((nodes.Categories(NodeAt(position))[code / 32] & CategoryBit(code)) != 0);
  }
  // The code of a missing value lies above every threshold.
  static_assert(Rule::kDefaultLeft == 1);
  right &= ~(MaskIf(code >= rule.n_bins) & flags) & 1;
  auto const stays = MaskIf(flags == 0) | kUnsampled;
  return {
      (position & stays) | (((flags >> Rule::kFlagBits) + right) & ~stays),
      static_cast<std::uint32_t>((flags & (Rule::kListsLeft << right)) != 0) & IsSampled(position)};
}

template <BinFormat kFormat>
SHARDWOOD_HD Move MoveRow(TreeView const& tree, BinsView const& bins, std::size_t row,
                          std::uint32_t position) {
  auto const rule = tree.rules[NodeAt(position)];
  return Descend(tree.nodes, rule, CodeFor<kFormat>(rule, bins, row), position);
}

/// Takes `count` places in the list of `node`, and returns the first.
SHARDWOOD_HD inline std::uint32_t Enlist(TreeView const& tree, std::uint32_t node,
                                         std::uint32_t shard, std::uint32_t count) {
  auto& range = tree.Range(node, shard);
  return node % 2 == 0 ? AtomicAdd(&range.end, count) : AtomicAdd(&range.begin, -count) - count;
}

/// Queues moving the rows into the nodes that `jobs` made. `first` says that none has moved yet.
void RouteRows(Stream& stream, TreeView const& tree, Jobs jobs, bool first);

namespace gpu {
void RouteRows(Stream& stream, TreeView const& tree, Jobs jobs, bool first);
}

}  // namespace shardwood

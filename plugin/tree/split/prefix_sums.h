// The first half of the search on full histograms: gets the derived node's histogram by
// subtraction, and the sums that `FeatureScan` reads. Only `.cu` files may include this.
#pragma once

#include "runtime/team.h"
#include "tree/split/category_ends.h"
#include "tree/split/evaluator.h"

namespace shardwood {

/// How many features a CPU thread takes at a time.
inline std::size_t FeatureGrain(TreeView const& tree) {
  return DivRoundUp(std::size_t{1024} * tree.n_features, tree.n_bins);
}

/// Calls `write(i, sum, rest)` for i in [0, n), with the inclusive prefix sums of `read(i)`. Unless
/// `parent` is null, `rest` is `parent[i] - sum`, which turns a parent's prefix sums into the
/// sibling's.
template <typename Team, typename Read, typename Write>
SHARDWOOD_HD void PrefixSums(Team team, std::uint32_t n, Read const& read,
                             GradientSum const* parent, Write const& write) {
  GradientSum carry{0, 0};
  for (std::uint32_t first = 0; first < n; first += Team::kBatch * team.kSize) {
    GradientSum values[Team::kBatch];
    GradientSum wholes[Team::kBatch];
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      auto const i = first + k * team.kSize + team.Lane();
      values[k] = i < n ? read(i) : GradientSum{0, 0};
      wholes[k] = i < n && parent != nullptr ? parent[i] : GradientSum{0, 0};
    }
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      if (first + k * team.kSize >= n) break;
      auto const i = first + k * team.kSize + team.Lane();
      auto const sum = carry + team.InclusiveSum(values[k]);
      carry = team.Last(sum);
      if (i < n) write(i, sum, wholes[k] - sum);
    }
  }
}

struct SiblingTotals {
  GradientSum built;
  GradientSum derived;
};

/// Adds up `n` bins of `built`. Unless `rest` is null, it also subtracts each from `rest`, and adds
/// up what is left.
template <typename Team>
SHARDWOOD_HD SiblingTotals SubtractAndAddUp(Team team, std::uint32_t n, GradientSum const* built,
                                            GradientSum* rest) {
  SiblingTotals totals{};
  for (auto first = team.Lane(); first < n; first += Team::kBatch * team.kSize) {
    GradientSum values[Team::kBatch];
    GradientSum wholes[Team::kBatch];
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      auto const i = first + k * team.kSize;
      values[k] = i < n ? built[i] : GradientSum{0, 0};
      wholes[k] = i < n && rest != nullptr ? rest[i] : GradientSum{0, 0};
    }
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      totals = {totals.built + values[k], totals.derived + (wholes[k] - values[k])};
      if (rest == nullptr || values[k] == GradientSum{0, 0}) continue;
      rest[first + k * team.kSize] = wholes[k] - values[k];
    }
  }
  return {team.Reduce(totals.built, Plus{}), team.Reduce(totals.derived, Plus{})};
}

/// Room near the processor for one feature's prefix sums at two siblings, the left one's first.
struct SumCopies {
  static constexpr std::uint32_t kBins = 256;
  GradientSum* cells = nullptr;  ///< Null: no copies are made.
  bool are_only = false;         ///< Whether the sums go only here, and not to the histograms too.

  /// For the calling team, at the node `left` of a scalar tree and its sibling.
  SHARDWOOD_HD static SumCopies For(TreeView const& tree, std::uint32_t left, Feature feature) {
    if (feature.n_bins > kBins) return {};
    // The last level has half of a tree's histograms, and no child is derived from them. So most of
    // their sums need never reach memory. At the root, only the right node is in use.
    bool const is_last = tree.nodes[left + 1].depth + 1 == tree.params.max_depth;
#ifdef __CUDA_ARCH__
    __shared__ GradientSum of_warp[WarpTeam::kPerBlock][2 * kBins];
    return {of_warp[threadIdx.x / kWarpSize], is_last};
#else
    thread_local GradientSum of_thread[2 * kBins];
    return {is_last ? of_thread : nullptr, is_last};  // Other sums stay in the cache anyway.
#endif
  }

  [[nodiscard]] SHARDWOOD_HD GradientSum* Of(std::uint32_t node) const {
    return cells + node % 2 * kBins;
  }
};

/// Does that half for one target of one feature, at the node `left` and its sibling.
template <typename Team>
SHARDWOOD_HD void SumSiblings(Team team, TreeView const& tree, SplitBatch batch, std::uint32_t left,
                              std::uint32_t feature_id, Feature feature, std::uint32_t target,
                              SumCopies copies = {}) {
#pragma unroll 1
  for (auto node = left; node < left + 2; ++node) {
    if (tree.nodes[node].role != NodeRole::kBuilt) continue;
    if (ColumnKey(tree, batch, node, feature_id) == kColumnLeftOutOfTree) return;
    auto const& sibling = tree.nodes[node ^ 1];
    auto* const own = tree.Histogram(tree.nodes[node].slot, target) + feature.first_bin;
    auto* const other = sibling.role == NodeRole::kDerived
                            ? tree.Histogram(sibling.slot, target) + feature.first_bin
                            : nullptr;
    if (feature.kind != FeatureKind::kPartition) {
      auto const write = [&](std::uint32_t bin, GradientSum sum, GradientSum rest) {
        auto const store = [&](GradientSum* built, GradientSum* derived) {
          built[bin] = sum;
          if (other != nullptr) derived[bin] = rest;
        };
        if (copies.cells != nullptr) store(copies.Of(node), copies.Of(node ^ 1));
        if (!copies.are_only) store(own, other);
      };
      PrefixSums(team, feature.n_bins, [&](std::uint32_t bin) { return own[bin]; }, other, write);
      continue;
    }
    auto const totals = SubtractAndAddUp(team, feature.n_bins, own, other);
    if (team.Lane() != 0) continue;
    auto const index = node - batch.FirstNode();
    CategoryEnds{tree, index, feature}.Total(target) = totals.built;
    if (other != nullptr) CategoryEnds{tree, index ^ 1, feature}.Total(target) = totals.derived;
  }
}

}  // namespace shardwood

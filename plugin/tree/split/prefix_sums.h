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

/// Writes the inclusive prefix sums of `read(i)` to `out[i]`, for i in [0, n). Unless `rest` is
/// null, it also subtracts them from `rest[i]`, which turns a parent's prefix sums into the
/// sibling's.
template <typename Team, typename Read>
SHARDWOOD_HD void PrefixSums(Team team, std::uint32_t n, Read const& read, GradientSum* out,
                             GradientSum* rest) {
  GradientSum carry{0, 0};
  for (std::uint32_t first = 0; first < n; first += Team::kBatch * team.kSize) {
    GradientSum values[Team::kBatch];
    GradientSum wholes[Team::kBatch];
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      auto const i = first + k * team.kSize + team.Lane();
      values[k] = i < n ? read(i) : GradientSum{0, 0};
      wholes[k] = i < n && rest != nullptr ? rest[i] : GradientSum{0, 0};
    }
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      if (first + k * team.kSize >= n) break;
      auto const i = first + k * team.kSize + team.Lane();
      auto const sum = carry + team.InclusiveSum(values[k]);
      carry = team.Last(sum);
      if (i < n) out[i] = sum;
      if (i < n && rest != nullptr) rest[i] = wholes[k] - sum;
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

/// Does that half for one target of one feature, at the node `left` and its sibling.
template <typename Team>
SHARDWOOD_HD void SumSiblings(Team team, TreeView const& tree, SplitBatch batch, std::uint32_t left,
                              std::uint32_t feature_id, Feature feature, std::uint32_t target) {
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
      PrefixSums(team, feature.n_bins, [&](std::uint32_t bin) { return own[bin]; }, own, other);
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

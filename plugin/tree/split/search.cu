// The split search on full histograms: `SearchFeatures`.
//
// A team of threads takes one feature of two sibling nodes. It turns the built histogram into
// prefix sums, subtracts those to get the sibling's, and then tries every split at both nodes.
#include "runtime/team.h"
#include "tree/grow/steps.h"
#include "tree/split/evaluator.h"
#include "tree/split/scan.h"
#include "tree/split/search_occupied.h"
#include "tree/split/sort_categories.h"

namespace shardwood {
namespace {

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

/// The `count` scan indices that are worth trying: [0, n_first), and the rest from `n_bins` on.
struct ScanIndices {
  std::uint32_t n_first;
  std::uint32_t n_bins;
  std::uint32_t count;

  SHARDWOOD_HD std::uint32_t operator[](std::uint32_t i) const {
    return i < n_first ? i : i - n_first + n_bins;
  }
};

/// An item is one feature of the two nodes that one split made. `kGeneral` is false for scalar
/// trees with only numeric features, the usual case, and then compiles the rest out.
template <bool kGeneral>
struct SearchFeature {
  TreeView tree;
  SplitBatch batch;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Targets() const {
    return kGeneral ? tree.nodes.n_targets : 1;
  }

  /// Turns the feature's bins at a built node into prefix sums, and derives its sibling's.
  template <typename Team>
  SHARDWOOD_HD void ScanAndSubtract(Team team, std::uint32_t node, Feature feature) const {
    auto const& sibling = tree.nodes[node ^ 1];
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      auto* const own = tree.Histogram(tree.nodes[node].slot, target) + feature.first_bin;
      auto* const other = sibling.role == NodeRole::kDerived
                              ? tree.Histogram(sibling.slot, target) + feature.first_bin
                              : nullptr;
      PrefixSums(team, feature.n_bins, [&](std::uint32_t bin) { return own[bin]; }, own, other);
    }
  }

  /// Sorts the categories by their leaf weight, and leaves the prefix sums of that order in `scan`.
  /// With vector leaves, the key is the dot product of the category's weights with the node's.
  template <typename Team>
  SHARDWOOD_HD void SortCategories(Team team, std::uint32_t node, Feature feature,
                                   FeatureScan const& scan) const {
    auto const cell = [&](std::uint32_t category, std::uint32_t target) {
      auto const* sums = tree.Histogram(tree.nodes[node].slot, target) + feature.first_bin;
      return category == 0 ? sums[0] : sums[category] - sums[category - 1];
    };
    auto const weight = [&](GradientSum sum, std::uint32_t target) {
      return CategoryWeight(tree.params, tree.scales[target].FromUnits(sum));
    };
    auto* const sorted =
        tree.sorted + std::size_t{node - batch.FirstNode()} * tree.n_sorted + feature.first_sorted;
    for (auto category = team.Lane(); category < feature.n_bins; category += team.kSize) {
      double key = 0;
      for (std::uint32_t target = 0; target < Targets(); ++target) {
        auto const direction =
            tree.params.vector_leaves ? weight(tree.nodes.Targets(node)[target].sum, target) : 1.0F;
        key += direction * weight(cell(category, target), target);
      }
      sorted[category] = {IsNan(key) ? 0 : key, category};
    }
    if constexpr (Team::kSize > 1) team.Sort(sorted, feature.n_bins);
#ifndef __CUDA_ARCH__
    if constexpr (Team::kSize == 1) SortCategoriesOnCpu({sorted, feature.n_bins});
#endif
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      PrefixSums(
          team, feature.n_bins, [&](std::uint32_t i) { return cell(sorted[i].category, target); },
          scan.Sums(target), nullptr);
    }
    team.Sync();
  }

  [[nodiscard]] SHARDWOOD_HD float VectorGain(std::uint32_t node, FeatureScan const& scan,
                                              int monotone, std::uint32_t scan_index) const {
    auto const& params = tree.params;
    double gain = 0;
    double left_hess = 0;
    double right_hess = 0;
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      auto const& parent = tree.nodes.Targets(node)[target];
      auto const left_units = scan.Left(scan_index, target, scan.Missing(target));
      auto const left = tree.scales[target].FromUnits(left_units);
      auto const right = tree.scales[target].FromUnits(parent.sum - left_units);
      left_hess += left.hess;
      right_hess += right.hess;
      double left_score = 0;
      double right_score = 0;
      if (tree.has_monotone) {
        auto const weights = WeightsOfChildren(params, left, right, parent.bounds, monotone);
        left_score = Score(params, left, weights.left);
        right_score = Score(params, right, weights.right);
      } else {
        left_score = BestScore(params, left);
        right_score = BestScore(params, right);
      }
      // The order of these additions is XGBoost's, and decides the last bit.
      gain = params.rules.double_scores ? gain + (left_score + right_score)
                                        : gain + left_score + right_score;
    }
    bool const legal =
        IsLegalChild(params, left_hess / Targets()) && IsLegalChild(params, right_hess / Targets());
    return legal ? static_cast<float>(gain - tree.nodes[node].score) : kNoGain;
  }

  /// The feature's best split in a scalar tree. It may miss one that cannot beat another feature's.
  template <typename Team>
  SHARDWOOD_HD SplitCandidate BestScalar(Team team, std::uint32_t node, std::uint32_t feature_id,
                                         int monotone, FeatureScan const& scan,
                                         ScanIndices indices) const {
    SplitEvaluator const evaluator{tree, node, monotone};
    auto const missing = scan.Missing(0);
    auto const exact = [&](std::uint32_t scan_index) {
      return SplitCandidate{evaluator.Gain(scan.Left(scan_index, 0, missing)), feature_id,
                            scan_index};
    };
    auto const for_each_bound = [&](auto const& visit) {
      GradientSum previous{0, 0};
#pragma unroll Team::kBatch
      for (auto i = team.Lane(); i < indices.count; i += team.kSize) {
        auto const left = scan.Left(indices[i], 0, missing);
        // A split after an empty bin has the gain of an earlier one, which wins the tie.
        visit(indices[i], left == previous ? GainUpperBound::kIllegal : evaluator.UpperBound(left));
        previous = left;
      }
    };

    auto best = SplitCandidate::None();
    auto threshold = evaluator.PruneThreshold(BestGainSoFar(tree, node));
    if constexpr (Team::kSize > 1) {
      // While one thread of a warp computes an exact gain, all the others wait. So they first
      // compute one each, together, for the split with their highest bound. That raises the
      // threshold so far that a second pass is seldom needed.
      TopTwoBounds top;
      std::uint32_t likeliest = 0;
      for_each_bound([&](std::uint32_t scan_index, float bound) {
        likeliest = top.Add(bound) ? scan_index : likeliest;
      });
      if (top.highest >= threshold) best = BetterIfFinite(best, exact(likeliest));
      best = team.Reduce(best, BetterCandidate{});
      threshold = std::max(threshold, evaluator.PruneThreshold(best.gain));
      if (!team.Any(top.second >= threshold)) return best;
    }
    for_each_bound([&](std::uint32_t scan_index, float bound) {
      if (bound < threshold) return;
      best = BetterIfFinite(best, exact(scan_index));
      threshold = std::max(threshold, evaluator.PruneThreshold(best.gain));
    });
    return team.Reduce(best, BetterCandidate{});
  }

  template <typename Team>
  SHARDWOOD_HD SplitCandidate Search(Team team, std::uint32_t node, std::uint32_t feature_id,
                                     Feature feature) const {
    FeatureScan const scan{tree, node, node - batch.FirstNode(), feature};
    auto n_first = feature.n_bins;
    // A numeric feature with no missing values needs no backward scan: it would repeat the splits.
    bool both_ways = feature.kind != FeatureKind::kNumeric;
    if (feature.kind == FeatureKind::kPartition) {
      SortCategories(team, node, feature, scan);
      n_first = std::min(feature.n_bins, tree.params.max_cat_threshold) - 1;
    }
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      both_ways = both_ways || scan.Missing(target) != GradientSum{0, 0};
    }
    ScanIndices const indices{n_first, feature.n_bins, both_ways ? 2 * n_first : n_first};
    if (!kGeneral || !tree.params.vector_leaves) {
      return BestScalar(team, node, feature_id, feature.monotone, scan, indices);
    }
    auto best = SplitCandidate::None();
    for (auto i = team.Lane(); i < indices.count; i += team.kSize) {
      best = BetterIfFinite(
          best, {VectorGain(node, scan, feature.monotone, indices[i]), feature_id, indices[i]});
    }
    return team.Reduce(best, BetterCandidate{});
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const feature_id =
        tree.first_searched + static_cast<std::uint32_t>(item % tree.n_searched);
    auto const left = batch.FirstNode() + 2 * static_cast<std::uint32_t>(item / tree.n_searched);
    auto feature = tree.features[feature_id];
    if (!kGeneral) feature.kind = FeatureKind::kNumeric;
#pragma unroll 1
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role == NodeRole::kBuilt) ScanAndSubtract(team, node, feature);
    }
    team.Sync();
#pragma unroll 1
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role < NodeRole::kBuilt || !IsAllowed(tree, batch, node, feature_id))
        continue;
      auto const best = Search(team, node, feature_id, feature);
      if (team.Lane() == 0) SubmitCandidate(tree, batch, node, best);
    }
  }
};

}  // namespace

void SearchFeatures(Stream& stream, TreeView const& tree, SplitBatch batch) {
  if (tree.occupancy != nullptr) return SearchOccupiedBins(stream, tree, batch);
  auto const items = std::size_t{batch.count} * tree.n_searched;
  auto const grain = DivRoundUp(std::size_t{1024} * tree.n_features, tree.n_bins);
  if (tree.params.vector_leaves || tree.nodes.category_words > 0) {
    ForEachTeam(stream, items, SearchFeature<true>{tree, batch}, grain);
  } else {
    ForEachTeam(stream, items, SearchFeature<false>{tree, batch}, grain);
  }
}

}  // namespace shardwood

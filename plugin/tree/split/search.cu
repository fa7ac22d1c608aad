// `SearchFeatures`, and the split search of a scalar tree on full histograms.
//
// A team of threads takes one feature of two sibling nodes. It turns the built histogram into
// prefix sums, subtracts those to get the sibling's, and then tries every split at both nodes.
#include "tree/grow/for_each_tree.h"
#include "tree/grow/steps.h"
#include "tree/split/evaluator.h"
#include "tree/split/prefix_sums.h"
#include "tree/split/scan.h"
#include "tree/split/screen_splits.h"
#include "tree/split/search_occupied.h"
#include "tree/split/search_vector.h"

namespace shardwood {
namespace {

/// An item is one feature of the two nodes that one split made. Without `kHasCategories`, the usual
/// case, the code for them is compiled out.
template <bool kHasCategories>
struct SearchFeature {
  TreeView tree;
  SplitBatch batch;

  /// The feature's best split at a node. It may miss one that cannot beat another feature's.
  template <typename Team>
  SHARDWOOD_HD SplitCandidate Search(Team team, std::uint32_t node, std::uint32_t feature_id,
                                     Feature feature, FeatureScan const& scan) const {
    SplitEvaluator const evaluator{tree, node, feature.monotone};
    auto const missing = scan.Missing(0);
    ScanIndices const indices{tree.params, feature, missing != GradientSum{0, 0}};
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
#ifndef __CUDA_ARCH__
    if (feature.kind == FeatureKind::kNumeric &&
        !SomeSplitReaches(evaluator.Bounds(), {scan.Sums(0), feature.n_bins}, missing, threshold)) {
      return best;
    }
#endif
    if constexpr (Team::kSize > 1) {
      // While one thread of a warp computes an exact gain, all the others wait. So they first
      // compute one each, together, for the split with their highest bound. That raises the
      // threshold so far that a second pass is seldom needed.
      TopTwoBounds top;
      std::uint32_t likeliest = 0;
      for_each_bound([&](std::uint32_t scan_index, float bound) {
        likeliest = top.Add(bound) ? scan_index : likeliest;
      });
      if (top.highest >= threshold) best = BetterIfLegal(best, exact(likeliest));
      best = team.Reduce(best, BetterCandidate{});
      threshold = std::max(threshold, evaluator.PruneThreshold(best.gain));
      if (!team.Any(top.second >= threshold)) return best;
    }
    for_each_bound([&](std::uint32_t scan_index, float bound) {
      if (bound < threshold) return;
      best = BetterIfLegal(best, exact(scan_index));
      threshold = std::max(threshold, evaluator.PruneThreshold(best.gain));
    });
    return team.Reduce(best, BetterCandidate{});
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const feature_id =
        tree.first_searched + static_cast<std::uint32_t>(item % tree.n_searched);
    auto const left = batch.FirstNode() + 2 * static_cast<std::uint32_t>(item / tree.n_searched);
    auto feature = tree.features[feature_id];
    if (!kHasCategories) feature.kind = FeatureKind::kNumeric;
    SumCopies copies;
    if constexpr (!kHasCategories) copies = SumCopies::For(tree, left, feature);
    SumSiblings(team, tree, batch, left, feature_id, feature, 0, copies);
    team.Sync();
#pragma unroll 1
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role < NodeRole::kBuilt || !IsAllowed(tree, batch, node, feature_id))
        continue;
      FeatureScan scan{tree, node, node - batch.FirstNode(), feature};
      auto* const stored = scan.Sums(0);
      if (copies.cells != nullptr) scan.ReadFrom(copies.Of(node));
      auto const best = Search(team, node, feature_id, feature, scan);
      if (team.Lane() != 0 || best.gain == kNoGain) continue;
      SubmitCandidate(tree, batch, node, best);
      // `ChooseSplits` reads these two sums, if this split wins.
      for (auto const count : {scan.Boundary(best.scan_index), feature.n_bins}) {
        if (copies.are_only && count > 0) stored[count - 1] = scan.First(count, 0);
      }
    }
  }
};

}  // namespace

void SearchFeatures(Stream& stream, TreeView const& tree, SplitBatch batch) {
  if (tree.occupancy != nullptr) return SearchOccupiedBins(stream, tree, batch);
  FindCategoryEnds(stream, tree, batch);
  if (tree.params.vector_leaves) return SearchVectorLeaves(stream, tree, batch);
  auto const items = std::size_t{batch.count} * tree.n_searched;
  if (tree.nodes.category_words > 0) {
    ForEachTeamInEachTree(stream, items, SearchFeature<true>{tree, batch}, FeatureGrain(tree));
  } else {
    ForEachTeamInEachTree(stream, items, SearchFeature<false>{tree, batch}, FeatureGrain(tree));
  }
}

}  // namespace shardwood

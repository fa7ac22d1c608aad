// What all split searches share: which features a node may use, what a split gains, and how the
// features' best splits compete.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tree/grow/steps.h"
#include "tree/grow/tree_view.h"
#include "tree/split/gain_bound.h"

namespace shardwood {

/// The node must be one that `batch` made, and have a histogram.
SHARDWOOD_HD inline std::uint64_t ColumnKey(TreeView const& tree, SplitBatch batch,
                                            std::uint32_t node, std::uint32_t feature) {
  if (tree.column_keys == nullptr) return 0;
  return tree.column_keys[std::size_t{node - batch.FirstNode()} * tree.n_features + feature];
}

/// Whether column sampling and interaction constraints let `node` use `feature`. The node must be
/// one that `batch` made.
SHARDWOOD_HD inline bool IsAllowed(TreeView const& tree, SplitBatch batch, std::uint32_t node,
                                   std::uint32_t feature) {
  if (ColumnKey(tree, batch, node, feature) >= kColumnLeftOut) return false;
  if (tree.feature_interactions == nullptr || node == kRoot) return true;
  // The feature must share an interaction set with the node's whole path, or be on that path.
  auto const words = tree.nodes.interaction_words;
  for (std::uint32_t word = 0; word < words; ++word) {
    if ((tree.nodes.InteractionSets(node)[word] &
         tree.feature_interactions[std::size_t{feature} * words + word]) != 0)
      return true;
  }
  while (node != kRoot) {
    node = tree.nodes[node].parent;
    if (tree.nodes[node].best.feature == feature) return true;
  }
  return false;
}

/// The better of the two, except that `other` is ignored if its gain is `kNoGain` or NaN. A gain
/// that has overflowed to infinity wins, so that `AssembleTree` finds it and reports it.
SHARDWOOD_HD inline SplitCandidate BetterIfLegal(SplitCandidate best, SplitCandidate other) {
  return other.gain > kNoGain ? BetterCandidate{}(best, other) : best;
}

/// Stores a feature's best split at `node`, and lets it compete with those of the other features.
/// Call it at most once for each node, feature and part.
SHARDWOOD_HD inline void SubmitCandidate(TreeView const& tree, SplitBatch batch, std::uint32_t node,
                                         SplitCandidate best, std::uint32_t part = 0) {
  if (best.gain == kNoGain) return;
  tree.Candidates(node - batch.FirstNode(), best.feature)[part] = best;
  AtomicMax(&tree.nodes[node].best_gain_key, best.GainKey());
}

/// The best gain submitted for `node` so far. A search may skip splits that gain less. How many it
/// skips depends on timing, but the winner does not.
SHARDWOOD_HD inline float BestGainSoFar(TreeView const& tree, std::uint32_t node) {
  return SplitCandidate::GainOf(AtomicLoad(&tree.nodes[node].best_gain_key));
}

/// The two highest upper bounds of a scan. If the second is below the prune threshold, only the
/// split with the highest needs its exact gain.
struct TopTwoBounds {
  float highest = GainUpperBound::kIllegal;
  float second = GainUpperBound::kIllegal;

  /// Says whether `bound` is the new highest.
  SHARDWOOD_HD bool Add(float bound) {
    bool const leads = bound > highest;
    second = std::max(second, std::min(highest, bound));
    highest = std::max(highest, bound);
    return leads;
  }
};

/// Computes gains, and cheap upper bounds, for one feature at one node of a scalar tree.
class SplitEvaluator {
 public:
  SHARDWOOD_HD SplitEvaluator(TreeView const& tree, std::uint32_t node, int monotone)
      : tree_{tree},
        total_{tree.nodes.Targets(node)->sum},
        bounds_{tree.nodes.Targets(node)->bounds},
        score_{tree.nodes[node].score},
        monotone_{monotone},
        upper_bound_{tree.params, tree.scales[0], total_, score_} {}

  [[nodiscard]] SHARDWOOD_HD GradientSum Total() const { return total_; }
  [[nodiscard]] GainUpperBound const& Bounds() const { return upper_bound_; }
  [[nodiscard]] SHARDWOOD_HD float UpperBound(GradientSum left) const {
    return upper_bound_.Of(left);
  }
  /// A split whose `UpperBound` is below this cannot reach `gain`.
  [[nodiscard]] SHARDWOOD_HD float PruneThreshold(float gain) const {
    return upper_bound_.PruneThreshold(gain);
  }

  [[nodiscard]] SHARDWOOD_HD float Gain(GradientSum left_units) const {
    auto const& scale = tree_.scales[0];
    return ScalarGain(tree_.params, scale.FromUnits(left_units),
                      scale.FromUnits(total_ - left_units), score_,
                      {tree_.has_monotone, monotone_, bounds_});
  }

 private:
  TreeView const& tree_;
  GradientSum total_;
  WeightBounds bounds_;
  double score_;
  int monotone_;
  GainUpperBound upper_bound_;
};

}  // namespace shardwood

// What every search for a node's best split shares: which features it may use, what a split gains,
// and how the features compete.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tree/split/gain_bound.h"
#include "tree/grow/state.h"
#include "tree/grow/steps.h"

namespace shardwood {

/// Whether column sampling and interaction constraints leave `feature` to `node`, one of `jobs`.
SHARDWOOD_HD inline bool IsAllowed(TreeView const& tree, Jobs jobs, std::uint32_t node,
                                   std::uint32_t feature) {
  if (tree.column_keys != nullptr &&
      tree.column_keys[std::size_t{node - jobs.FirstNode()} * tree.n_features + feature] ==
          kColumnLeftOut) {
    return false;
  }
  if (tree.feature_groups == nullptr || node == kRoot) return true;
  auto const words = tree.nodes.group_words;
  for (std::uint32_t word = 0; word < words; ++word) {
    if ((tree.nodes.Groups(node)[word] &
         tree.feature_groups[std::size_t{feature} * words + word]) != 0)
      return true;
  }
  while (node != kRoot) {
    node = tree.nodes[node].parent;
    if (tree.nodes[node].best.feature == feature) return true;
  }
  return false;
}

SHARDWOOD_HD inline Candidate Better(Candidate best, Candidate other) {
  return other.gain > kNoGain && other.gain < kInfinity ? BetterCandidate{}(best, other) : best;
}

/// Enters a feature's best split for `node`, one of `jobs`. Once for each node and feature.
SHARDWOOD_HD inline void Enter(TreeView const& tree, Jobs jobs, std::uint32_t node,
                               Candidate best) {
  if (best.gain == kNoGain) return;
  tree.candidates[std::size_t{node - jobs.FirstNode()} * tree.n_features + best.feature] = best;
  AtomicMax(&tree.nodes[node].leader, best.Rank());
}

/// The best gain entered for `node` so far. A search may pass over splits that gain less: how many
/// depends on timing, but the winner does not.
SHARDWOOD_HD inline float LeadingGain(TreeView const& tree, std::uint32_t node) {
  return Candidate::GainOf(AtomicLoad(&tree.nodes[node].leader));
}

/// The two highest of some splits' bounds.
struct TopBounds {
  float highest = Ceiling::kIllegal;
  float second = Ceiling::kIllegal;

  /// Says whether `bound` is the new highest.
  SHARDWOOD_HD bool Add(float bound) {
    bool const leads = bound > highest;
    second = std::max(second, std::min(highest, bound));
    highest = std::max(highest, bound);
    return leads;
  }
};

/// Weighs the splits of one feature at one node of a scalar tree.
class ScalarJudge {
 public:
  SHARDWOOD_HD ScalarJudge(TreeView const& tree, std::uint32_t node, int monotone)
      : tree_{tree},
        total_{tree.nodes.Targets(node)->sum},
        bounds_{tree.nodes.Targets(node)->bounds},
        score_{tree.nodes[node].score},
        monotone_{monotone},
        ceiling_{tree.params, tree.scales[0], total_, score_} {}

  [[nodiscard]] SHARDWOOD_HD Sum Total() const { return total_; }
  [[nodiscard]] SHARDWOOD_HD float Bound(Sum left) const { return ceiling_.Of(left); }
  /// The least bound of a split that may reach `gain`.
  [[nodiscard]] SHARDWOOD_HD float Goal(float gain) const { return ceiling_.Goal(gain); }

  [[nodiscard]] SHARDWOOD_HD float Gain(Sum left_units) const {
    auto const& scale = tree_.scales[0];
    return ScalarGain(tree_.params, scale.FromUnits(left_units),
                      scale.FromUnits(total_ - left_units), score_,
                      {tree_.has_monotone, monotone_, bounds_});
  }

 private:
  TreeView const& tree_;
  Sum total_;
  Bounds bounds_;
  double score_;
  int monotone_;
  Ceiling ceiling_;
};

}  // namespace shardwood

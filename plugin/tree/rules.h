// The rules of tree growth on which XGBoost's releases disagree. The adapter of each release sets
// them in its `tree_rules.h`.
#pragma once

namespace shardwood {

/// The defaults are the rules of XGBoost 3.4.
struct TreeRules {
  /// Sort a feature's categories by -G/H, not by the regularised leaf weight.
  bool unregularised_category_order = false;
  /// Accept any gain above the rounding error of the node's score, not only those above 1e-6.
  bool relative_least_gain = false;
  /// Compute the scores of a node and of its children by one formula, in double precision.
  /// Otherwise a node's score comes from its float weight, and a scalar tree rounds each to float.
  bool double_scores = false;
  /// Under monotone constraints, a scalar split must give its children different weights.
  bool rejects_equal_weights = false;
  /// A scalar tree finds the monotone bound between two weights as a + (b - a) / 2, as a tree with
  /// vector leaves does. That rounds differently from (a + b) / 2.
  bool midpoint_by_difference = false;
  /// A tree with vector leaves, whose splits are chosen on one target, follows the scalar rules.
  bool one_target_is_scalar = false;

  bool operator==(TreeRules const&) const = default;
};

}  // namespace shardwood

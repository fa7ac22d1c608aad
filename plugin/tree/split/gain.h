// The formulas for leaf weights and split gains, and the rule that picks one split of many. They
// round at the same places as XGBoost's CPU code does, so that splits which tie there also tie
// here.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "tree/histogram/fixed_point.h"
#include "tree/params.h"

namespace shardwood {

constexpr float kNoGain = -std::numeric_limits<float>::infinity();

/// What monotone constraints allow a node's weight to be.
struct WeightBounds {
  float lower;
  float upper;

  [[nodiscard]] SHARDWOOD_HD float Clamp(float weight) const {
    return weight < lower ? lower : (weight > upper ? upper : weight);
  }
};

SHARDWOOD_HD inline double SoftThreshold(double grad, float alpha) {
  return grad > alpha ? grad - alpha : (grad < -alpha ? grad + alpha : 0.0);
}

/// The weight that minimises the regularised loss, before it is rounded to float. `leaves` is 2
/// when two children must share one weight: each of them pays the penalties.
SHARDWOOD_HD inline double ExactWeight(SplitParams const& params, RealGradientSum sum,
                                       float leaves = 1) {
  if (sum.hess <= 0) return 0;
  auto const weight =
      -SoftThreshold(sum.grad, leaves * params.alpha) / (sum.hess + leaves * params.lambda);
  double const limit = params.max_delta_step;
  return limit != 0 && fabs(weight) > limit ? copysign(limit, weight) : weight;
}

SHARDWOOD_HD inline float Weight(SplitParams const& params, RealGradientSum sum) {
  return static_cast<float>(ExactWeight(params, sum));
}

/// Twice the loss that a leaf of this weight saves. Infinite if the weight's square overflows.
template <typename Real>
SHARDWOOD_HD double Score(SplitParams const& params, RealGradientSum sum, Real weight) {
  if (weight * weight > std::numeric_limits<Real>::max()) return weight * weight;
  return -(2.0 * sum.grad * weight + (sum.hess + params.lambda) * (weight * weight) +
           2.0 * params.alpha * (weight < 0 ? -weight : weight));
}

/// The score of the best weight, without monotone constraints.
SHARDWOOD_HD inline double BestScore(SplitParams const& params, RealGradientSum sum) {
  if (sum.hess <= 0) return 0;
  if (params.max_delta_step != 0) return Score(params, sum, ExactWeight(params, sum));
  auto const grad = SoftThreshold(sum.grad, params.alpha);
  return grad * grad / (sum.hess + params.lambda);
}

SHARDWOOD_HD inline bool IsLegalChild(SplitParams const& params, double hess) {
  return hess > 0 && hess >= params.min_child_weight;
}

/// Whether a node's best split, which has this `gain`, is worth making. `score` is the node's,
/// summed over its `n_targets` targets.
SHARDWOOD_HD inline bool IsAccepted(SplitParams const& params, float gain, double score,
                                    std::uint32_t n_targets) {
  constexpr auto kRounding = std::numeric_limits<double>::epsilon();
  double const least =
      params.rules.relative_least_gain ? n_targets * kRounding * fabs(score) : double{1e-6F};
  return gain > least && gain >= params.gamma;
}

/// Categories are sorted by this, and a partition cuts the sorted list in two.
SHARDWOOD_HD inline float CategoryWeight(SplitParams const& params, RealGradientSum sum) {
  if (!params.rules.unregularised_category_order) return Weight(params, sum);
  return sum.hess <= 0 ? 0 : static_cast<float>(-sum.grad / sum.hess);
}

struct ChildWeights {
  float left;
  float right;
  bool in_order;  ///< Whether the children's own best weights obey `monotone`.
};

/// The weights of a split's children. With vector leaves, two that would break the `monotone`
/// constraint both get the best weight for all their rows together.
SHARDWOOD_HD inline ChildWeights WeightsOfChildren(SplitParams const& params, RealGradientSum left,
                                                   RealGradientSum right, WeightBounds bounds,
                                                   int monotone) {
  auto const a = bounds.Clamp(Weight(params, left));
  auto const b = bounds.Clamp(Weight(params, right));
  if (monotone == 0 || (monotone > 0 ? a <= b : a >= b)) return {a, b, true};
  if (!params.vector_leaves) return {a, b, false};  // A scalar tree rejects such a split.
  auto const pooled = bounds.Clamp(
      static_cast<float>(ExactWeight(params, {left.grad + right.grad, left.hess + right.hess}, 2)));
  return {pooled, pooled, false};
}

/// What monotone constraints ask of the splits of one feature at one node.
struct MonotoneConstraint {
  bool in_tree;  ///< Whether any feature has a constraint.
  int sign;      ///< This feature's constraint: -1, 0 or 1.
  WeightBounds bounds;
};

/// What a split of a scalar tree gains over its node's `score`, or `kNoGain` if it is not allowed.
SHARDWOOD_HD inline float ScalarGain(SplitParams const& params, RealGradientSum left,
                                     RealGradientSum right, double score,
                                     MonotoneConstraint monotone) {
  if (!IsLegalChild(params, left.hess) || !IsLegalChild(params, right.hess)) return kNoGain;
  auto const& rules = params.rules;
  if (rules.double_scores && !monotone.in_tree) {
    return static_cast<float>(BestScore(params, left) + BestScore(params, right) - score);
  }
  auto const weights = WeightsOfChildren(params, left, right, monotone.bounds, monotone.sign);
  if (!weights.in_order) return kNoGain;
  if (rules.rejects_equal_weights && monotone.in_tree && weights.left == weights.right) {
    return kNoGain;
  }
  auto const left_score = Score(params, left, weights.left);
  auto const right_score = Score(params, right, weights.right);
  if (rules.double_scores) return static_cast<float>(left_score + right_score - score);
  return static_cast<float>(left_score) + static_cast<float>(right_score) -
         static_cast<float>(score);
}

/// One way to split a node.
struct SplitCandidate {
  float gain;
  std::uint32_t feature;
  std::uint32_t scan_index;  ///< Its place in XGBoost's scan of that feature. See `FeatureScan`.

  SHARDWOOD_HD static SplitCandidate None() { return {kNoGain, 0, 0}; }

  /// Packs the gain and the feature into one positive integer, so that an atomic maximum picks
  /// among the features as `BetterCandidate` does. The gain has the high bits. The feature is
  /// inverted, so that the lower one wins a tie.
  [[nodiscard]] SHARDWOOD_HD std::int64_t GainKey() const {
    return std::int64_t{OrderedBits(gain)} << 31 | (kFeatureMask - feature);
  }
  SHARDWOOD_HD static std::uint32_t FeatureOf(std::int64_t key) {
    return kFeatureMask - static_cast<std::uint32_t>(key & kFeatureMask);
  }
  SHARDWOOD_HD static float GainOf(std::int64_t key) {
    return key == 0 ? kNoGain : FromOrderedBits(static_cast<std::uint32_t>(key >> 31));
  }

  static constexpr std::uint32_t kFeatureMask = 0x7FFFFFFF;
};

/// Ties are broken by feature and then by scan index, so every reduction order picks the same
/// split.
struct BetterCandidate {
  SHARDWOOD_HD SplitCandidate operator()(SplitCandidate a, SplitCandidate b) const {
    if (a.gain != b.gain) return a.gain > b.gain ? a : b;
    if (a.feature != b.feature) return a.feature < b.feature ? a : b;
    return a.scan_index < b.scan_index ? a : b;
  }
};

}  // namespace shardwood

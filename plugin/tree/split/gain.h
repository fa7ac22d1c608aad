// Leaf weights and split gains, rounded at the same places as in XGBoost's CPU code, so that the
// same near ties become ties.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "tree/histogram/fixed_point.h"
#include "tree/params.h"

namespace shardwood {

constexpr float kNoGain = -std::numeric_limits<float>::infinity();

/// What monotone constraints allow a node's weight to be.
struct Bounds {
  float lower;
  float upper;

  [[nodiscard]] SHARDWOOD_HD float Clamp(float weight) const {
    return weight < lower ? lower : (weight > upper ? upper : weight);
  }
};

SHARDWOOD_HD inline double SoftThreshold(double grad, float alpha) {
  return grad > alpha ? grad - alpha : (grad < -alpha ? grad + alpha : 0.0);
}

/// `leaves` is 2 for the one weight that two pooled children share.
SHARDWOOD_HD inline double ExactWeight(SplitParams const& params, RealSum sum, float leaves = 1) {
  if (sum.hess <= 0) return 0;
  auto const weight =
      -SoftThreshold(sum.grad, leaves * params.alpha) / (sum.hess + leaves * params.lambda);
  double const limit = params.max_delta_step;
  return limit != 0 && fabs(weight) > limit ? copysign(limit, weight) : weight;
}

SHARDWOOD_HD inline float Weight(SplitParams const& params, RealSum sum) {
  return static_cast<float>(ExactWeight(params, sum));
}

/// Twice the loss that a leaf of this weight saves.
template <typename Real>
SHARDWOOD_HD double Score(SplitParams const& params, RealSum sum, Real weight) {
  return -(2.0 * sum.grad * weight + (sum.hess + params.lambda) * (weight * weight) +
           2.0 * params.alpha * (weight < 0 ? -weight : weight));
}

/// The score of the unconstrained weight.
SHARDWOOD_HD inline double BestScore(SplitParams const& params, RealSum sum) {
  if (sum.hess <= 0) return 0;
  if (params.max_delta_step != 0) return Score(params, sum, ExactWeight(params, sum));
  auto const grad = SoftThreshold(sum.grad, params.alpha);
  return grad * grad / (sum.hess + params.lambda);
}

SHARDWOOD_HD inline bool IsLegalChild(SplitParams const& params, double hess) {
  return hess > 0 && hess >= params.min_child_weight;
}

/// Whether the best split of a node is worth making. Its `score` is a sum over `n_targets`.
SHARDWOOD_HD inline bool IsAccepted(SplitParams const& params, float gain, double score,
                                    std::uint32_t n_targets) {
  constexpr auto kRounding = std::numeric_limits<double>::epsilon();
  double const least =
      params.rules.relative_least_gain ? n_targets * kRounding * fabs(score) : double{1e-6F};
  return gain > least && gain >= params.gamma;
}

/// Categories are sorted by this, and a partition cuts the sorted list in two.
SHARDWOOD_HD inline float CategoryWeight(SplitParams const& params, RealSum sum) {
  if (!params.rules.unregularised_category_order) return Weight(params, sum);
  return sum.hess <= 0 ? 0 : static_cast<float>(-sum.grad / sum.hess);
}

struct ChildWeights {
  float left;
  float right;
  bool in_order;  ///< Whether they respected `monotone` by themselves. If not, they are pooled.
};

SHARDWOOD_HD inline ChildWeights WeighChildren(SplitParams const& params, RealSum left,
                                               RealSum right, Bounds bounds, int monotone) {
  auto const a = bounds.Clamp(Weight(params, left));
  auto const b = bounds.Clamp(Weight(params, right));
  if (monotone == 0 || (monotone > 0 ? a <= b : a >= b)) return {a, b, true};
  if (!params.vector_leaves) return {a, b, false};  // A scalar tree rejects such a split.
  auto const pooled = bounds.Clamp(
      static_cast<float>(ExactWeight(params, {left.grad + right.grad, left.hess + right.hess}, 2)));
  return {pooled, pooled, false};
}

/// What monotone constraints ask of the splits of one feature at one node.
struct Monotony {
  bool in_tree;  ///< Whether any feature has a constraint.
  int sign;      ///< Of this feature's.
  Bounds bounds;
};

/// What a split of a scalar tree gains over its node's `score`, or `kNoGain` if it is not allowed.
SHARDWOOD_HD inline float ScalarGain(SplitParams const& params, RealSum left, RealSum right,
                                     double score, Monotony monotony) {
  if (!IsLegalChild(params, left.hess) || !IsLegalChild(params, right.hess)) return kNoGain;
  auto const& rules = params.rules;
  if (rules.double_scores && !monotony.in_tree) {
    return static_cast<float>(BestScore(params, left) + BestScore(params, right) - score);
  }
  auto const weights = WeighChildren(params, left, right, monotony.bounds, monotony.sign);
  if (!weights.in_order) return kNoGain;
  if (rules.rejects_equal_weights && monotony.in_tree && weights.left == weights.right) {
    return kNoGain;
  }
  auto const left_score = Score(params, left, weights.left);
  auto const right_score = Score(params, right, weights.right);
  if (rules.double_scores) return static_cast<float>(left_score + right_score - score);
  return static_cast<float>(left_score) + static_cast<float>(right_score) -
         static_cast<float>(score);
}

/// One way to split a node.
struct Candidate {
  float gain;
  std::uint32_t feature;
  std::uint32_t order;  ///< Its place in stock's scan of that feature.

  SHARDWOOD_HD static Candidate None() { return {kNoGain, 0, 0}; }

  /// Orders the features' candidates as `BetterCandidate` does, in a form that an atomic maximum
  /// takes. It is positive.
  [[nodiscard]] SHARDWOOD_HD std::int64_t Rank() const {
    return std::int64_t{OrderedBits(gain)} << 31 | (kFeatureMask - feature);
  }
  SHARDWOOD_HD static std::uint32_t FeatureOf(std::int64_t rank) {
    return kFeatureMask - static_cast<std::uint32_t>(rank & kFeatureMask);
  }
  SHARDWOOD_HD static float GainOf(std::int64_t rank) {
    return rank == 0 ? kNoGain : FromOrderedBits(static_cast<std::uint32_t>(rank >> 31));
  }

  static constexpr std::uint32_t kFeatureMask = 0x7FFFFFFF;
};

/// Ties are broken by position, so every reduction order picks the same split.
struct BetterCandidate {
  SHARDWOOD_HD Candidate operator()(Candidate a, Candidate b) const {
    if (a.gain != b.gain) return a.gain > b.gain ? a : b;
    if (a.feature != b.feature) return a.feature < b.feature ? a : b;
    return a.order < b.order ? a : b;
  }
};

}  // namespace shardwood

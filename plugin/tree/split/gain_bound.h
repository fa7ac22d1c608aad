// A cheap upper bound for the splits of a scalar tree. The search computes the exact gain, in
// double precision, only where the bound shows that a split might win. So the bound never changes
// which split wins, and the CPU and the GPU need not round it alike.
#pragma once

#include <algorithm>
#include <cmath>

#include "tree/histogram/fixed_point.h"
#include "tree/params.h"

namespace shardwood {

/// Bounds the two children's scores by G^2 / (H + lambda) each, which is what they would score
/// without `alpha`, `max_delta_step` or constraints. It works in floats and in fixed-point units,
/// where that can neither overflow nor underflow. Compare a bound only with `PruneThreshold`.
class GainUpperBound {
 public:
  /// The bound of a split that leaves a child too little hessian. It is below every threshold.
  static constexpr float kIllegal = -1;

  /// For the splits of a node with this `total` and `score`.
  SHARDWOOD_HD GainUpperBound(SplitParams const& params, FixedPointScale const& scale,
                              GradientSum total, double score)
      : total_{total},
        score_{score},
        lambda_{static_cast<float>(std::min(params.lambda * scale.to_units.hess, 1e30))},
        least_hess_{static_cast<float>(
            std::clamp(params.min_child_weight * scale.to_units.hess * (1 - kMargin), 0.5, 1e30))},
        to_units_{scale.FromUnits(total).hess + params.lambda < kLargestDivisor
                      ? scale.to_units.grad * scale.to_units.grad * scale.from_units.hess
                      : 0} {}

  /// The bound for the split that sends `left` to the left.
  [[nodiscard]] SHARDWOOD_HD float Of(GradientSum left) const {
    auto const bound = BothSides(left);
    return LeastHess(left) < least_hess_ ? kIllegal : bound;
  }

  /// 1 if `Of(left) >= threshold`, and otherwise 0. It has no branch, so a loop can be vectorised.
  [[nodiscard]] int Reaches(GradientSum left, float threshold) const {
    return int{LeastHess(left) >= least_hess_} & int{BothSides(left) >= threshold};
  }

  /// A split whose bound is below this surely gains less than `gain`. 0 prunes only illegal splits.
  [[nodiscard]] SHARDWOOD_HD float PruneThreshold(double gain) const {
    auto const scores = gain + score_ - kMargin * (fabs(gain) + fabs(score_));
    return scores > kLeastScore ? static_cast<float>(scores * to_units_) : 0;
  }

 private:
  /// Covers the rounding of the bound, of float weights and of the float gain.
  static constexpr double kMargin = 1e-5;
  // Below this score or above this H + lambda, the square of a float weight may underflow, and the
  // exact score may then exceed the bound. Nothing is pruned there.
  static constexpr double kLeastScore = 1e-10;
  static constexpr double kLargestDivisor = 1e20;

  [[nodiscard]] SHARDWOOD_HD float LeastHess(GradientSum left) const {
    auto const left_hess = static_cast<float>(left.hess);
    auto const right_hess = static_cast<float>(total_.hess - left.hess);
    return right_hess < left_hess ? right_hess : left_hess;
  }
  [[nodiscard]] SHARDWOOD_HD float BothSides(GradientSum left) const {
    return Side(left) + Side(total_ - left);
  }
  [[nodiscard]] SHARDWOOD_HD float Side(GradientSum sum) const {
    auto const grad = static_cast<float>(sum.grad);
    auto const hess = static_cast<float>(sum.hess);
#ifdef __CUDA_ARCH__
    return __fdividef(grad * grad, hess + lambda_);
#else
    return grad * grad / (hess + lambda_);
#endif
  }

  GradientSum total_;
  double score_;
  float lambda_;
  float least_hess_;
  double to_units_;  ///< Converts a score to the units of the bounds.
};

}  // namespace shardwood

// The likelihood of the accelerated failure time (AFT) model, for survival:aft and its metrics.
//
// The model is log(time) = margin + scale * noise. A row's label is a lower and an upper bound on
// its time. They are equal if the time is known, and otherwise the row is censored.
#pragma once

#include <cmath>
#include <cstddef>

#include "data/fields.h"
#include "objective/functions.h"
#include "objective/parameters.h"
#include "runtime/error.h"

namespace shardwood {

/// The functions of the noise distribution at one point `z`.
struct NoiseValues {
  double cdf;       ///< P(noise < z).
  double survival;  ///< 1 - cdf, kept apart because the subtraction would lose the upper tail.
  double density;
  double slope;      ///< The first derivative of log(density).
  double curvature;  ///< Minus the second derivative of log(density).

  /// Without `with_cdf`, `cdf` and `survival` may be wrong. They are costly for normal noise.
  SHARDWOOD_HD static NoiseValues Of(Noise noise, double z, bool with_cdf = true) {
    if (noise == Noise::kNormal) {
      double const tail = with_cdf ? NormalTail(std::fabs(z)) : 0;
      return {z < 0 ? tail : 1 - tail, z < 0 ? 1 - tail : tail, NormalDensity(z), -z, 1};
    }
    if (noise == Noise::kLogistic) {
      double const cdf = 1 / (1 + Exp(-z));
      double const survival = 1 / (1 + Exp(z));
      return {cdf, survival, cdf * survival, survival - cdf, 2 * cdf * survival};
    }
    // The extreme value distribution. Where 1 - survival would cancel, a series gives the cdf.
    double const hazard = Exp(z);
    double const survival = Exp(-hazard);
    return {hazard < 1e-5 ? hazard * (1 - hazard / 2) : 1 - survival, survival,
            survival > 0 ? hazard * survival : 0, 1 - hazard, hazard};
  }

  /// The derivative of the density. The test avoids 0 * infinity at an infinite `z`.
  [[nodiscard]] SHARDWOOD_HD double DensitySlope() const {
    return density > 0 ? density * slope : 0;
  }
};

/// The likelihood of one row's time or interval. `grad` and `hess` are the derivatives of
/// -log(value) with respect to the margin.
struct AftLikelihood {
  double value;
  double grad;
  double hess;
};

/// One rank's bounds and margins, for use in a kernel.
class AftRows {
 public:
  AftRows(LossParameters const& parameters, Fields const& fields, Column<float> const& margins,
          int rank)
      : noise_{parameters.aft_loss_distribution},
        scale_{parameters.aft_loss_distribution_scale},
        lower_{fields.lower_bounds.On(rank)},
        upper_{fields.upper_bounds.On(rank)},
        margins_{margins.On(rank)} {}

  [[nodiscard]] SHARDWOOD_HD AftLikelihood At(std::size_t row) const {
    double const time = lower_[row];
    double const z = Standardise(time, row);
    if (time == upper_[row]) {
      auto const at = NoiseValues::Of(noise_, z, false);
      return OfKnownTime(at, at.density / (scale_ * time));
    }
    auto const from = NoiseValues::Of(noise_, z);
    auto const to = NoiseValues::Of(noise_, Standardise(upper_[row], row));
    // Subtract in the tail where the interval starts, because small values have more digits.
    double const probability = z > 0 ? from.survival - to.survival : to.cdf - from.cdf;
    // Far out in a tail the probability is too small to divide by. The derivatives are then those
    // of a known time at the end of the interval that is nearer to the prediction.
    if (!(probability > 1e-280)) return OfKnownTime(z > 0 ? from : to, probability);
    double const grad = (to.density - from.density) / (scale_ * probability);
    return {
        probability, grad,
        grad * grad - (to.DensitySlope() - from.DensitySlope()) / (scale_ * scale_ * probability)};
  }

  /// Whether the predicted time lies within the row's bounds.
  [[nodiscard]] SHARDWOOD_HD bool Covers(std::size_t row) const {
    double const time = Exp(margins_[row]);
    return time >= lower_[row] && time <= upper_[row];
  }

 private:
  /// The noise at which the row would have this time.
  [[nodiscard]] SHARDWOOD_HD double Standardise(double time, std::size_t row) const {
    return time > 0 ? (Log(time) - margins_[row]) / scale_ : -kInfinity;
  }
  [[nodiscard]] SHARDWOOD_HD AftLikelihood OfKnownTime(NoiseValues const& at, double value) const {
    return {value, at.slope / scale_, at.curvature / (scale_ * scale_)};
  }

  Noise noise_;
  double scale_;
  float const* lower_;
  float const* upper_;
  float const* margins_;
};

inline void RequireBounds(Fields const& fields) {
  if (!fields.lower_bounds || !fields.upper_bounds) {
    Fail("survival:aft and its metrics need label_lower_bound and label_upper_bound.");
  }
}

}  // namespace shardwood

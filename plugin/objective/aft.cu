// The accelerated failure time model: log(time) = margin + scale * noise.
#include <cmath>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "metric/row_mean.h"

namespace shardwood {
namespace {

/// The noise distribution at one point.
struct NoiseAt {
  double below;  ///< The chance of less. It and `above` are each exact in their own tail.
  double above;
  double density;
  double slope;      ///< Of the density's logarithm.
  double curvature;  ///< Of the density's logarithm, negated.

  SHARDWOOD_HD static NoiseAt Of(Noise noise, double z, bool with_chances = true) {
    if (noise == Noise::kNormal) {
      double const tail = with_chances ? NormalTail(std::fabs(z)) : 0;
      return {z < 0 ? tail : 1 - tail, z < 0 ? 1 - tail : tail, NormalDensity(z), -z, 1};
    }
    if (noise == Noise::kLogistic) {
      double const below = 1 / (1 + Exp(-z));
      double const above = 1 / (1 + Exp(z));
      return {below, above, below * above, above - below, 2 * below * above};
    }
    double const hazard = Exp(z);
    double const above = Exp(-hazard);
    return {hazard < 1e-5 ? hazard * (1 - hazard / 2) : 1 - above, above,
            above > 0 ? hazard * above : 0, 1 - hazard, hazard};
  }

  [[nodiscard]] SHARDWOOD_HD double DensitySlope() const {
    return density > 0 ? density * slope : 0;
  }
};

/// How likely one row's time or interval is, and the derivatives of -log of that by the margin.
struct Likelihood {
  double value;
  double grad;
  double hess;
};

class AftRows {
 public:
  AftRows(LossParameters const& parameters, Fields const& fields, Column<float> const& margins,
          int rank)
      : noise_{parameters.aft_loss_distribution},
        scale_{parameters.aft_loss_distribution_scale},
        lower_{fields.lower_bounds.On(rank)},
        upper_{fields.upper_bounds.On(rank)},
        margins_{margins.On(rank)} {}

  [[nodiscard]] SHARDWOOD_HD Likelihood At(std::size_t row) const {
    double const time = lower_[row];
    double const z = Standardise(time, row);
    if (time == upper_[row]) {
      auto const at = NoiseAt::Of(noise_, z, false);
      return AsPoint(at, at.density / (scale_ * time));
    }
    auto const from = NoiseAt::Of(noise_, z);
    auto const to = NoiseAt::Of(noise_, Standardise(upper_[row], row));
    double const mass = z > 0 ? from.above - to.above : to.below - from.below;
    // Far out in a tail, an interval acts as its nearer end does.
    if (!(mass > 1e-280)) return AsPoint(z > 0 ? from : to, mass);
    double const grad = (to.density - from.density) / (scale_ * mass);
    return {mass, grad,
            grad * grad - (to.DensitySlope() - from.DensitySlope()) / (scale_ * scale_ * mass)};
  }

  [[nodiscard]] SHARDWOOD_HD bool Covers(std::size_t row) const {
    double const time = Exp(margins_[row]);
    return time >= lower_[row] && time <= upper_[row];
  }

 private:
  [[nodiscard]] SHARDWOOD_HD double Standardise(double time, std::size_t row) const {
    return time > 0 ? (Log(time) - margins_[row]) / scale_ : -kInfinity;
  }
  [[nodiscard]] SHARDWOOD_HD Likelihood AsPoint(NoiseAt const& at, double value) const {
    return {value, at.slope / scale_, at.curvature / (scale_ * scale_)};
  }

  Noise noise_;
  double scale_;
  float const* lower_;
  float const* upper_;
  float const* margins_;
};

struct AftGradient {
  AftRows rows;
  Weights weights;
  GradientPair* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    constexpr float kLimit = 15;
    auto const likelihood = rows.At(row);
    out[row] = {
        AtMost(AtLeast(static_cast<float>(likelihood.grad), -kLimit), kLimit) * weights[row],
        AtMost(AtLeast(static_cast<float>(likelihood.hess), kVanishing), kLimit) * weights[row]};
  }
};

struct AftScore {
  AftRows rows;
  bool accuracy;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t) const {
    if (accuracy) return rows.Covers(row) ? 1 : 0;
    double const value = rows.At(row).value;
    return -Log(value > 1e-12 ? value : 1e-12);
  }
};

struct CountBadBounds {
  float const* lower;
  float const* upper;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {lower[row] <= upper[row] && lower[row] < kInfinity && upper[row] >= 0 ? 0 : 1};
  }
};

void RequireBounds(Fields const& fields) {
  if (!fields.lower_bounds || !fields.upper_bounds) {
    Fail("survival:aft and its metrics need label_lower_bound and label_upper_bound.");
  }
}

class AftLoss final : public Loss {
 public:
  explicit AftLoss(LossParameters parameters) : parameters_{std::move(parameters)} {}

 private:
  std::size_t Prepare(Fields const& fields) override {
    if (!(parameters_.aft_loss_distribution_scale > 0)) {
      Fail("aft_loss_distribution_scale must be positive.");
    }
    RequireBounds(fields);
    auto const& layout = *fields.layout;
    auto const n_bad =
        layout.Devices().Reduce(Op::kSum, 1, [&](int rank, Stream& stream, std::int64_t* out) {
          Accumulate<Op::kSum, 1>(
              stream, layout.RowsOn(rank),
              CountBadBounds{fields.lower_bounds.On(rank), fields.upper_bounds.On(rank)}, out);
        })[0];
    if (n_bad > 0) {
      Fail(n_bad, " row(s) have label bounds that hold no time. A bound must not be NaN, and ",
           "label_upper_bound must be at least 0 and at least label_lower_bound.");
    }
    return 1;
  }

  void Queue(Fields const& fields, Column<float> const& margins, RandomKey,
             Gradients* out) override {
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      AftGradient const body{
          {parameters_, fields, margins, rank}, {fields.weights.On(rank)}, out->On(rank)};
      ForEach(stream, fields.layout->RowsOn(rank), body, kDefaultGrain / 16);
    });
  }

  std::vector<float> Estimate(Fields const&) override { return {0.5F}; }

  LossParameters parameters_;
};

double MeanAftScore(LossParameters const& parameters, Fields const& fields,
                    Column<float> const& margins, bool accuracy) {
  RequireBounds(fields);
  RequireOnePrediction(margins, "a survival metric");
  return MeanOverRows(
      fields, 1, [&](int rank) { return AftScore{{parameters, fields, margins, rank}, accuracy}; });
}

}  // namespace

std::unique_ptr<Loss> MakeAft(LossParameters const& parameters) {
  return std::make_unique<AftLoss>(parameters);
}

double AftNll(LossParameters const& given, Fields const& fields, Column<float> const& margins) {
  return MeanAftScore(given, fields, margins, false);
}

double IntervalAccuracy(LossParameters const& given, Fields const& fields,
                        Column<float> const& margins) {
  return MeanAftScore(given, fields, margins, true);
}

}  // namespace shardwood

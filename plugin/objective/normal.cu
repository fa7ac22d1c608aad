// reg:normal and its metric. A row has one label and two outputs: the mean of a normal
// distribution, and the logarithm of its variance.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/intercepts.h"
#include "metric/row_mean.h"

namespace shardwood {
namespace {

constexpr std::size_t kOutputs = 2;
/// Added to each squared residual, so that a mean which hits its label has a finite log variance.
constexpr double kLeastVariance = std::numeric_limits<float>::epsilon();

/// Shrinks a pair whose squares would overflow a float. Its Newton step stays the same.
SHARDWOOD_HD GradientPair BoundedPair(double grad, double hess) {
  constexpr double kLimit = 0x1p63;
  double const size = std::max(std::fabs(grad), hess);
  double const factor = size > kLimit ? kLimit / size : 1;
  return {static_cast<float>(grad * factor), static_cast<float>(hess * factor)};
}

struct NormalGradient {
  LabelledRows rows;
  float const* margins;
  std::size_t n_rows;
  GradientPair* planes;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    constexpr float kLogOfLargestFloat = 128 * std::numbers::ln2_v<float>;
    auto const* own = margins + row * kOutputs;
    double const weight = rows.Weight(row);
    double const residual = double{own[0]} - rows.Label(row);
    double const precision = Exp(AtMost(AtLeast(-own[1], -kLogOfLargestFloat), kLogOfLargestFloat));
    double const ratio = (Square(residual) + kLeastVariance) * precision;  // Observed / predicted.
    planes[row] = BoundedPair(weight * residual * precision, weight * precision);
    // The exact hessian is ratio / 2. This one keeps every Newton step between -3 and 1.5.
    planes[n_rows + row] = BoundedPair(weight * (1 - ratio) / 2, weight * (1 + 2 * ratio) / 6);
  }
};

struct SquaredDeviation {
  LabelledRows rows;
  double mean;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t) const {
    double const weight = rows.Weight(row);
    return {weight * Square(rows.Label(row) - mean), weight};
  }
};

class NormalLoss final : public Loss {
  std::size_t Prepare(Fields const& fields) override {
    RequireOneLabel(fields, "normal regression");
    CheckLabels(fields);
    return kOutputs;
  }

  void Queue(Fields const& fields, Column<float> const& margins, RandomKey,
             Gradients* out) override {
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      auto const n_rows = fields.layout->RowsOn(rank);
      ForEach(stream, n_rows,
              NormalGradient{{fields, rank}, margins.On(rank), n_rows, out->On(rank)});
    });
  }

  std::vector<float> Estimate(Fields const& fields) override {
    auto const mean = MeanLabels(fields)[0];
    auto const [squares, weight] = SumOverRows<2>(
        *fields.layout, 1, [&](int rank) { return SquaredDeviation{{fields, rank}, mean}; })[0];
    return {mean, static_cast<float>(Log(squares / weight + kLeastVariance))};
  }
};

struct NormalScore {
  LabelledRows rows;
  float const* predictions;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t) const {
    constexpr double kLogOfTwoPi = 1.8378770664093455;
    auto const* own = predictions + row * kOutputs;
    double const residual = double{own[0]} - rows.Label(row);
    // A residual of 0 counts as 0 even where the variance is so small that Exp overflows.
    double const ratio = residual == 0 ? 0 : Square(residual) * Exp(-own[1]);
    return (kLogOfTwoPi + own[1] + ratio) / 2;
  }
};

}  // namespace

std::unique_ptr<Loss> MakeNormal(LossParameters const&) { return std::make_unique<NormalLoss>(); }

double NormalNll(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  RequireOneLabel(fields, "normal-nloglik");
  if (predictions.Width() != kOutputs) {
    Fail("normal-nloglik requires two predictions per row, a mean and a log variance, not ",
         predictions.Width(), ". The objective reg:normal makes them.");
  }
  return MeanOverRows(fields, 1,
                      [&](int rank) { return NormalScore{{fields, rank}, predictions.On(rank)}; });
}

}  // namespace shardwood

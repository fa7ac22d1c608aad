// reg:absoluteerror, reg:quantileerror and reg:expectileerror.
//
// The first two losses have a kink at a residual of 0, and no curvature elsewhere. As in XGBoost,
// each round smooths the kink over a width that follows the size of the current residuals.
#include <algorithm>
#include <cmath>
#include <utility>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/intercepts.h"
#include "objective/label_quantiles.h"
#include "objective/pointwise.h"
#include "objective/sum.h"

namespace shardwood {
namespace {

struct RootResidual {
  LabelledRows rows;
  float const* margins;
  std::size_t width;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t output) const {
    double const weight = rows.Weight(row);
    float const residual = margins[row * width + output] - rows.Label(row, output);
    return {weight * std::sqrt(std::fabs(residual)), weight};
  }
};

/// A typical residual of each output: the square of the weighted mean of sqrt(|residual|).
std::vector<float> ResidualScales(Communicator& comm, Fields const& fields,
                                  Column<float> const& margins) {
  auto const sums = SumOverRows<2>(comm, *fields.layout, margins.Width(), [&](int rank) {
    return RootResidual{{fields, rank}, margins.On(rank), margins.Width()};
  });
  std::vector<float> scales;
  scales.reserve(sums.size());
  for (auto const& [roots, weight] : sums) {
    scales.push_back(static_cast<float>(Square(roots / weight)));
  }
  return scales;
}

struct AbsoluteRule {
  float scale;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const residual = margin - label;
    auto const norm =
        static_cast<float>(std::sqrt(Square<double>(scale) + Square<double>(residual)));
    float const curvature = Choose(norm > 0, scale / norm, 1);
    return {weight * residual * curvature, weight * curvature};
  }
};

class AbsoluteLoss final : public Loss {
 public:
  explicit AbsoluteLoss(bool median_intercept) : median_intercept_{median_intercept} {}

 private:
  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    CheckLabels(comm, fields);
    return fields.labels.Width();
  }

  void QueueGradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                     RandomKey, Gradients* out) override {
    auto const scales = ResidualScales(comm, fields, margins);
    QueuePointwise(fields, margins, [&](std::size_t k) { return AbsoluteRule{scales[k]}; }, out);
  }

  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    if (!median_intercept_) return NewtonStep(comm, fields, MeanLabels(comm, fields));
    return StepwiseQuantiles(comm, fields, std::vector<float>(fields.labels.Width(), 0.5F));
  }

  bool median_intercept_;
};

/// The pinball loss, with tanh in place of the sign of the residual.
struct QuantileRule {
  float alpha;
  float scale;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    constexpr float kWidth = 0.04F;
    constexpr float kLeastSlope = 3e-4F;
    float const x = (margin - label) / (kWidth * scale);
    float const side = Tanh(x);
    float const slope = AtLeast(Choose(x == 0, 1, side / x), kLeastSlope);
    bool const smooth = kWidth * scale > 0;
    return {Choose(smooth, weight * (0.5F * scale * (side + 1 - 2 * alpha)), 0),
            Choose(smooth, weight * (0.5F / kWidth * slope), 0)};
  }
};

/// A loss with one label for each row, and one output for each alpha.
class AlphaLoss : public Loss {
 public:
  explicit AlphaLoss(std::vector<float> alphas) : alphas_{std::move(alphas)} {}

 protected:
  std::vector<float> alphas_;

 private:
  std::size_t Prepare(Communicator& comm, Fields const& fields) final {
    RequireOneLabel(fields, "quantile or expectile regression");
    CheckLabels(comm, fields);
    return alphas_.size();
  }
};

class QuantileLoss final : public AlphaLoss {
 public:
  QuantileLoss(std::vector<float> alphas, bool stepwise_intercept)
      : AlphaLoss{std::move(alphas)}, stepwise_intercept_{stepwise_intercept} {}

 private:
  void QueueGradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                     RandomKey, Gradients* out) override {
    auto const scales = ResidualScales(comm, fields, margins);
    QueuePointwise(
        fields, margins, [&](std::size_t k) { return QuantileRule{alphas_[k], scales[k]}; }, out);
  }

  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    if (stepwise_intercept_) return StepwiseQuantiles(comm, fields, alphas_);
    return fields.weights ? WeightedQuantiles(comm, fields, alphas_)
                          : InterpolatedQuantiles(comm, fields, alphas_);
  }

  bool stepwise_intercept_;
};

SHARDWOOD_HD GradientPair ExpectilePair(float residual, float alpha, float weight) {
  float const side = residual >= 0 ? 1 - alpha : alpha;
  return {side * residual * weight, side * weight};
}

/// Each expectile is the one before it plus a gap, so margin k moves expectile k and all later
/// ones. The first loop finds the gradient of each expectile. The second adds them up from the
/// last, and applies the chain rule: the derivative of `ExpectileGap` is the sigmoid.
struct ExpectileGradient {
  LabelledRows rows;
  float const* margins;
  float const* alphas;
  std::size_t width;
  std::size_t n_rows;
  GradientPair* planes;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const* own = margins + row * width;
    float expectile = own[0];
    for (std::size_t k = 0; k < width; ++k) {
      if (k > 0) expectile += ExpectileGap(own[k]);
      planes[k * n_rows + row] =
          ExpectilePair(expectile - rows.Label(row), alphas[k], rows.Weight(row));
    }
    GradientPair later{0, 0};
    for (auto k = width; k-- > 0;) {
      auto& pair = planes[k * n_rows + row];
      later = {later.grad + pair.grad, later.hess + pair.hess};
      float const slope = k == 0 ? 1 : Sigmoid(own[k]);
      pair = {slope * later.grad, slope * slope * later.hess};
    }
  }
};

struct ExpectileAtMean {
  LabelledRows rows;
  float const* alphas;
  float mean;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t k) const {
    auto const pair = ExpectilePair(mean - rows.Label(row), alphas[k], rows.Weight(row));
    return {pair.grad, pair.hess};
  }
};

class ExpectileLoss final : public AlphaLoss {
  using AlphaLoss::AlphaLoss;

  void QueueGradient(Communicator&, Fields const& fields, Column<float> const& margins, RandomKey,
                     Gradients* out) override {
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      auto const n_rows = fields.layout->RowsOn(rank);
      Buffer<float> const alphas{stream, alphas_};
      ForEach(stream, n_rows,
              ExpectileGradient{{fields, rank},
                                margins.On(rank),
                                alphas.Data(),
                                alphas.Size(),
                                n_rows,
                                out->On(rank)});
    });
  }

  /// Takes one Newton step from the mean label for each expectile, and keeps the results ascending.
  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    auto const mean = MeanLabels(comm, fields)[0];
    auto const& layout = *fields.layout;
    auto const sums =
        SumOverDevices<2>(comm, layout.Devices(), alphas_.size(), [&](int rank, auto const& sum) {
          Buffer<float> const alphas{sum.stream, alphas_};
          sum.Add(layout.RowsOn(rank), ExpectileAtMean{{fields, rank}, alphas.Data(), mean});
        });
    std::vector<float> scores;
    for (auto const& [grad, hess] : sums) {
      float const score = mean - static_cast<float>(hess > 0 ? grad / hess : 0);
      scores.push_back(scores.empty() ? score : std::max(score, scores.back()));
    }
    return scores;
  }
};

}  // namespace

std::unique_ptr<Loss> MakeAbsoluteError(LossParameters const& parameters) {
  return std::make_unique<AbsoluteLoss>(parameters.rules.median_absolute_intercept);
}

std::unique_ptr<Loss> MakeQuantileError(LossParameters const& parameters) {
  return std::make_unique<QuantileLoss>(parameters.alphas,
                                        parameters.rules.stepwise_quantile_intercept);
}

std::unique_ptr<Loss> MakeExpectileError(LossParameters const& parameters) {
  return std::make_unique<ExpectileLoss>(parameters.alphas);
}

}  // namespace shardwood

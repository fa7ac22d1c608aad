// reg:normal, which predicts the mean and the log variance of a normal distribution for each row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/intercepts.h"
#include "objective/labels.h"
#include "objective/normal.h"
#include "objective/sum.h"

namespace shardwood {
namespace {

/// Added to each squared residual, so that a mean which hits its label has a finite log variance.
constexpr double kLeastVariance = std::numeric_limits<float>::epsilon();

/// Scales a gradient and a hessian down together if the square of either would overflow a float.
/// Their quotient, the Newton step, stays the same.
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
    auto const* own = margins + row * kNormalOutputs;
    double const weight = rows.Weight(row);
    double const residual = double{own[0]} - rows.Label(row);
    double const precision = Exp(AtMost(AtLeast(-own[1], -kLogOfLargestFloat), kLogOfLargestFloat));
    // The observed variance over the predicted one.
    double const ratio = (Square(residual) + kLeastVariance) * precision;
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
  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    RequireOneLabel(fields, "normal regression");
    CheckLabels(comm, fields);
    return kNormalOutputs;
  }

  void QueueGradient(Communicator&, Fields const& fields, Column<float> const& margins, RandomKey,
                     Gradients* out) override {
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      auto const n_rows = fields.layout->RowsOn(rank);
      ForEach(stream, n_rows,
              NormalGradient{{fields, rank}, margins.On(rank), n_rows, out->On(rank)});
    });
  }

  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    auto const mean = MeanLabels(comm, fields)[0];
    auto const [squares, weight] = SumOverRows<2>(comm, *fields.layout, 1, [&](int rank) {
      return SquaredDeviation{{fields, rank}, mean};
    })[0];
    return {mean, static_cast<float>(Log(squares / weight + kLeastVariance))};
  }
};

}  // namespace

std::unique_ptr<Loss> MakeNormal(LossParameters const&) { return std::make_unique<NormalLoss>(); }

}  // namespace shardwood

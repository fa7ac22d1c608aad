// multi:softprob and multi:softmax.
#include <cmath>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/labels.h"
#include "objective/sum.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

struct SoftmaxGradient {
  LabelledRows rows;
  float const* margins;
  std::size_t n_classes;
  std::size_t n_rows;
  bool residual_hessian;
  GradientPair* planes;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const* own = margins + row * n_classes;
    Softmax const probability{own, n_classes};
    auto const label = static_cast<std::size_t>(rows.Label(row));
    float const weight = rows.Weight(row);
    float const least_hess = weight > 0 ? kVanishing : 0;
    for (std::size_t k = 0; k < n_classes; ++k) {
      float const p = probability(own[k]);
      float const grad = Choose(k == label, p - 1, p);
      float const hess = Choose(residual_hessian, std::fabs(grad), 2 * p * (1 - p));
      planes[k * n_rows + row] = {grad * weight, AtLeast(hess * weight, least_hess)};
    }
  }
};

struct ClassWeight {
  LabelledRows rows;

  SHARDWOOD_HD Terms<1> operator()(std::size_t row, std::size_t k) const {
    return {rows.Label(row) == static_cast<float>(k) ? rows.Weight(row) : 0};
  }
};

class SoftmaxLoss final : public Loss {
 public:
  SoftmaxLoss(std::size_t n_classes, bool residual_hessian)
      : n_classes_{n_classes}, residual_hessian_{residual_hessian} {}

 private:
  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    RequireOneLabel(fields, "multi-class classification");
    CheckLabels(comm, fields,
                {"label must be discrete values in the range of [0, num_class).", 0,
                 static_cast<float>(n_classes_) - 1, true});
    return n_classes_;
  }

  void QueueGradient(Communicator&, Fields const& fields, Column<float> const& margins, RandomKey,
                     Gradients* out) override {
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      auto const n_rows = fields.layout->RowsOn(rank);
      ForEach(stream, n_rows,
              SoftmaxGradient{{fields, rank},
                              margins.On(rank),
                              n_classes_,
                              n_rows,
                              residual_hessian_,
                              out->On(rank)},
              DivRoundUp(kDefaultGrain, n_classes_));
    });
  }

  /// The logarithm of each class's share of the weight, minus the mean of those logarithms.
  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    auto const weights = SumOverRows<1>(comm, *fields.layout, n_classes_,
                                        [&](int rank) { return ClassWeight{{fields, rank}}; });
    double total = 0;
    for (auto const& [weight] : weights) total += weight;
    auto const log_share = [&](std::size_t k) { return Log(weights[k][0] / total + kTiny); };
    double sum = 0;
    for (std::size_t k = 0; k < n_classes_; ++k) sum += log_share(k);
    std::vector<float> scores(n_classes_);
    for (std::size_t k = 0; k < n_classes_; ++k) {
      scores[k] = static_cast<float>(log_share(k) - sum / static_cast<double>(n_classes_));
    }
    return scores;
  }

  std::size_t n_classes_;
  bool residual_hessian_;
};

}  // namespace

std::unique_ptr<Loss> MakeSoftmax(LossParameters const& parameters) {
  return std::make_unique<SoftmaxLoss>(parameters.num_class,
                                       parameters.rules.residual_softmax_hessian);
}

}  // namespace shardwood

// survival:cox, Cox's proportional hazards model. A margin is the logarithm of a row's hazard.
//
// Each round, every worker gathers all margins in host memory, computes all gradients there, and
// uploads those of its own rows.
#include "objective/cox.h"

#include <cstddef>
#include <vector>

#include "objective/all_gather.h"
#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/labels.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

class CoxLoss final : public Loss {
 public:
  explicit CoxLoss(bool unit_intercept) : unit_intercept_{unit_intercept} {}

 private:
  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    CheckLabels(comm, fields);
    timeline_ = CoxTimeline::Of(comm, fields);
    weights_ = AllGatherWeights(comm, fields);
    return 1;
  }

  void QueueGradient(Communicator& comm, Fields const&, Column<float> const& margins, RandomKey,
                     Gradients* out) override {
    auto const values = AllGatherRows(comm, margins);
    std::vector<double> hazards(values.size());
    ParallelFor(values.size(), kHostGrain,
                [&](std::size_t row) { hazards[row] = Exp(values[row]); });
    auto const at_risk = timeline_.AtRisk(hazards);

    std::vector<GradientPair> gradients(values.size());
    // A row is at risk at every event up to its own time, so its derivatives sum over those events.
    double inverses = 0;  // The sum of 1 / at_risk over the events so far.
    double squared_inverses = 0;
    for (std::size_t i = 0; i < at_risk.size(); ++i) {
      double const event = timeline_.IsEvent(i) ? 1 : 0;
      inverses += event / at_risk[i];
      squared_inverses += event / Square(at_risk[i]);
      auto const row = timeline_.order[i];
      double const expected = hazards[row] * inverses;
      gradients[row] = {
          static_cast<float>((expected - event) * weights_[row]),
          static_cast<float>((expected - Square(hazards[row]) * squared_inverses) * weights_[row])};
    }
    UploadOwnRows(gradients, out);
  }

  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    return {unit_intercept_ ? 1 : QuickExp(NewtonStep(comm, fields, {0})[0])};
  }

  bool unit_intercept_;
  // By global row and in host memory, so they stay right in any layout.
  CoxTimeline timeline_;
  std::vector<float> weights_;
};

}  // namespace

std::unique_ptr<Loss> MakeCox(LossParameters const& parameters) {
  return std::make_unique<CoxLoss>(parameters.rules.unit_cox_intercept);
}

}  // namespace shardwood

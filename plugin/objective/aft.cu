// survival:aft. aft.h describes the model.
#include <utility>
#include <vector>

#include "objective/aft.h"
#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/labels.h"
#include "runtime/error.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct AftGradient {
  AftRows rows;
  Weights weights;
  GradientPair* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    constexpr float kLimit = 15;  // XGBoost clips both derivatives here.
    auto const likelihood = rows.At(row);
    out[row] = {
        AtMost(AtLeast(static_cast<float>(likelihood.grad), -kLimit), kLimit) * weights[row],
        AtMost(AtLeast(static_cast<float>(likelihood.hess), kVanishing), kLimit) * weights[row]};
  }
};

struct CountBadBounds {
  float const* lower;
  float const* upper;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {lower[row] <= upper[row] && lower[row] < kInfinity && upper[row] >= 0 ? 0 : 1};
  }
};

class AftLoss final : public Loss {
 public:
  explicit AftLoss(LossParameters parameters) : parameters_{std::move(parameters)} {}

 private:
  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    if (!(parameters_.aft_loss_distribution_scale > 0)) {
      Fail("aft_loss_distribution_scale must be positive.");
    }
    RequireBounds(fields);
    auto const& layout = *fields.layout;
    auto const n_bad = layout.Devices().Reduce(
        comm, Op::kSum, 1, [&](int rank, Stream& stream, std::int64_t* out) {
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

  void QueueGradient(Communicator&, Fields const& fields, Column<float> const& margins, RandomKey,
                     Gradients* out) override {
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      AftGradient const body{
          {parameters_, fields, margins, rank}, {fields.weights.On(rank)}, out->On(rank)};
      ForEach(stream, fields.layout->RowsOn(rank), body, kDefaultGrain / 16);
    });
  }

  /// XGBoost estimates none for this objective, and keeps its default `base_score`.
  std::vector<float> EstimateIntercept(Communicator&, Fields const&) override { return {0.5F}; }

  LossParameters parameters_;
};

}  // namespace

std::unique_ptr<Loss> MakeAft(LossParameters const& parameters) {
  return std::make_unique<AftLoss>(parameters);
}

}  // namespace shardwood

// The booster's virtual functions, as XGBoost 3.4 declares them.
#include <xgboost/predictor.h>

#include "xgboost/common/booster_base.h"
#include "xgboost/common/booster_factory.h"

namespace shardwood::adapter {
namespace {

using api::Explanation;
using Predictions = xgboost::PredictionCacheEntry;

class ShardBooster final : public BoosterBase {
 public:
  using BoosterBase::BoosterBase;

  void Configure(xgboost::Args const& args) override {
    Reconfigure(args, [this](xgboost::Args const& rest) { GBTree::Configure(rest); });
  }

  void DoBoost(DMatrix* matrix, xgboost::GradientContainer* gradients, Predictions* cached,
               xgboost::ObjFunction const* objective) override {
    if (BoostOnShards(matrix, *gradients, objective)) return;
    // XGBoost adds the new trees to `cached`, in which we do not keep the earlier ones.
    Predictions scratch;
    GBTree::DoBoost(matrix, gradients, State().active ? &scratch : cached, objective);
  }

  void PredictBatch(DMatrix* matrix, Predictions* out, bool training, Layer begin,
                    Layer end) override {
    if (!State().active) return GBTree::PredictBatch(matrix, out, training, begin, end);
    out->version = 0;  // If the tree method changes, XGBoost must not build on these margins.
    PredictMargins(matrix, &out->predictions, training, begin, end);
  }

  void InplacePredict(std::shared_ptr<DMatrix> proxy, float missing, Predictions* out, Layer begin,
                      Layer end) const override {
    if (!State().active) return GBTree::InplacePredict(proxy, missing, out, begin, end);
    PredictInPlace(*proxy, missing, &out->predictions, begin, end);
  }

  // NOLINTBEGIN(bugprone-parent-virtual-call): BoosterBase declares these three without a body.
  void PredictLeaf(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                   bool strict_shape) override {
    if (!State().active) return GBTree::PredictLeaf(matrix, out, begin, end, strict_shape);
    PredictLeaves(matrix, out, begin, end, strict_shape);
  }

  void PredictContribution(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                           bool approximate) override {
    if (!State().active) return GBTree::PredictContribution(matrix, out, begin, end, approximate);
    Explain(matrix, out, begin, end, Explanation::kContributions, approximate);
  }

  void PredictInteractionContributions(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                                       bool approximate) override {
    if (!State().active) {
      return GBTree::PredictInteractionContributions(matrix, out, begin, end, approximate);
    }
    Explain(matrix, out, begin, end, Explanation::kInteractions, approximate);
  }
  // NOLINTEND(bugprone-parent-virtual-call)
};

}  // namespace

xgboost::GradientBooster* NewBooster(release::ModelShape const* shape,
                                     xgboost::Context const* ctx) {
  return new ShardBooster{shape, ctx};
}

}  // namespace shardwood::adapter

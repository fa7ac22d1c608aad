// The booster's virtual functions, as XGBoost 3.5 declares them.
#include "api/direct_call.h"
#include "src/predictor/prediction_shape.h"
#include "upstream_call.h"
#include "xgboost/common/booster_base.h"
#include "xgboost/common/booster_factory.h"

namespace shardwood::adapter {
namespace {

using api::Explanation;
using Shape = release::ResultShape;

class ShardBooster final : public BoosterBase {
 public:
  using BoosterBase::BoosterBase;

  release::UsedNames Configure(xgboost::Args const& args) override {
    release::UsedNames used;
    Reconfigure(args, [&](xgboost::Args const& rest) { used = GBTree::Configure(rest); });
    if (!State().active) return used;
    used.merge(State().param.Names());
    used.insert("updater");
    return used;
  }

  void DoBoost(std::shared_ptr<DMatrix> matrix, xgboost::GradientContainer* gradients,
               xgboost::ObjFunction const* objective) override {
    if (BoostOnShards(matrix.get(), *gradients, objective)) return;
    GBTree::DoBoost(matrix, gradients, objective);
    // XGBoost has added the new trees to its cache, in which we do not keep the earlier ones.
    if (State().active) prediction_cache_.Cache(matrix, ctx_->Device())->Reset();
  }

  Shape PredictBatch(std::shared_ptr<DMatrix> matrix, Floats* out, bool training, Layer begin,
                     Layer end) override {
    if (!State().active) return GBTree::PredictBatch(matrix, out, training, begin, end);
    PredictMargins(matrix.get(), out, training, begin, end);
    // `Learner::Predict` compares the shape with `out`, which is empty if the margins stay behind.
    auto const* const call = api::DirectCall::Current();
    bool const stay = call != nullptr && call->wants_training_margins;
    return {stay ? 0 : matrix->Info().num_row_, Outputs()};
  }

  Shape InplacePredict(std::shared_ptr<DMatrix> proxy, float missing, Floats* out, Layer begin,
                       Layer end) const override {
    if (!State().active) return GBTree::InplacePredict(proxy, missing, out, begin, end);
    PredictInPlace(*proxy, missing, out, begin, end);
    // The learner compares the shape with `out`, which stays empty when the result is on a GPU.
    return {out->Size() / Outputs(), Outputs()};
  }

  Shape PredictLeaf(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                    bool strict_shape) override {
    if (!State().active) {
      return CallUpstream(&GradientBooster::PredictLeaf, this, matrix, out, begin, end,
                          strict_shape);
    }
    xgboost::bst_ulong const n_trees = PredictLeaves(matrix, out, begin, end, strict_shape);
    xgboost::bst_ulong const n_rounds = end == 0 ? BoostedRounds() : end;
    auto const n_parallel =
        n_rounds == 0 ? model_.param.num_parallel_tree : n_trees / (n_rounds * Outputs());
    return xgboost::predictor::LeafPredictionShape(matrix->Info().num_row_, n_trees, n_rounds,
                                                   Outputs(), n_parallel, strict_shape);
  }

  Shape PredictContribution(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                            bool approximate) override {
    if (!State().active) {
      return CallUpstream(&GradientBooster::PredictContribution, this, matrix, out, begin, end,
                          approximate);
    }
    Explain(matrix, out, begin, end, Explanation::kContributions, approximate);
    return ContributionShape(*matrix, Explanation::kContributions);
  }

  Shape PredictInteractionContributions(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                                        bool approximate) override {
    if (!State().active) {
      return CallUpstream(&GradientBooster::PredictInteractionContributions, this, matrix, out,
                          begin, end, approximate);
    }
    Explain(matrix, out, begin, end, Explanation::kInteractions, approximate);
    return ContributionShape(*matrix, Explanation::kInteractions);
  }

 private:
  [[nodiscard]] xgboost::bst_ulong Outputs() const {
    return release::ShapeOf(model_).OutputLength();
  }

  [[nodiscard]] Shape ContributionShape(DMatrix const& matrix, Explanation kind) const {
    return xgboost::predictor::ContributionPredictionShape(
        matrix.Info().num_row_, release::ShapeOf(model_).num_feature, Outputs(),
        kind == Explanation::kInteractions);
  }
};

}  // namespace

xgboost::GradientBooster* NewBooster(release::ModelShape const* shape,
                                     xgboost::Context const* ctx) {
  return new ShardBooster{shape, ctx};
}

}  // namespace shardwood::adapter

// The registered predictor "shard_predictor", for C++ programs that predict without a booster.
#include "api/predictor.h"

#include <xgboost/predictor.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/error.h"
#include "src/tree/sample_position.h"
#include "src/tree/tree_view.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/host_arrays.h"
#include "xgboost/common/model_view.h"

namespace shardwood::adapter {
namespace {

using xgboost::bst_tree_t;
using xgboost::DMatrix;
using xgboost::PredictionCacheEntry;
using xgboost::gbm::GBTreeModel;
using Floats = xgboost::HostDeviceVector<float>;

/// In XGBoost's interface, an end of 0 stands for the whole model.
int EndOrAll(GBTreeModel const& model, bst_tree_t end) {
  auto const n_trees = static_cast<int>(model.trees.size());
  return end == 0 ? n_trees : std::min(end, n_trees);
}

class ShardPredictor final : public xgboost::Predictor {
 public:
  explicit ShardPredictor(xgboost::Context const* ctx)
      : Predictor{ctx}, state_{JoinState(ctx)}, predictor_{state_} {}

  void Configure(xgboost::Args const& args) override {
    ConfigureWithoutBooster(state_.get(), args);
  }

  void PredictBatch(DMatrix* matrix, PredictionCacheEntry* out, GBTreeModel const& model,
                    bst_tree_t begin, bst_tree_t end,
                    std::vector<float> const* weights) const override {
    // A failure leaves some rows with more trees than others.
    auto const version = std::exchange(out->version, 0);
    predictor_.AddTrees(
        TreeModelView{model},
        {begin, EndOrAll(model, end), weights != nullptr ? weights : model.TreeWeights()},
        Source(matrix, model), out->predictions.HostVector());
    out->version = version;
  }

  bool InplacePredict(std::shared_ptr<DMatrix> proxy, GBTreeModel const& model, float missing,
                      PredictionCacheEntry* out, bst_tree_t begin, bst_tree_t end) const override {
    return PredictHostArray(predictor_, model, {begin, EndOrAll(model, end), model.TreeWeights()},
                            *proxy, missing, &out->predictions.HostVector());
  }

  void PredictLeaf(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                   bst_tree_t end) const override {
    predictor_.PredictLeaves(TreeModelView{model}, EndOrAll(model, end), Source(matrix, model),
                             &out->HostVector());
  }

  /// The leaf ids are in host memory, so this runs there.
  void PredictFromLeafIds(
      xgboost::common::Span<xgboost::HostDeviceVector<xgboost::bst_node_t> const> leaf_ids,
      xgboost::common::Span<xgboost::RegTree const*> trees,
      xgboost::linalg::MatrixView<float> margins) const override {
    auto const call_scope = state_->BeginCall();
    if (!margins.Device().IsCPU()) Fail("shard_predictor adds leaves only to margins on the CPU.");
    CHECK_EQ(leaf_ids.size(), trees.size());
    for (std::size_t index = 0; index < trees.size(); ++index) {
      auto const& ids = leaf_ids[index].ConstHostVector();
      CHECK_EQ(ids.size(), margins.Shape(0));
      CHECK_EQ(trees[index]->NumTargets(), margins.Shape(1));
      auto const add = [&](auto const& value_of) {
        ParallelFor(ids.size(), 8192, [&](std::size_t row) {
          auto const leaf = xgboost::tree::SamplePosition::Decode(ids[row]);
          for (std::size_t k = 0; k < margins.Shape(1); ++k) margins(row, k) += value_of(leaf, k);
        });
      };
      if (trees[index]->IsMultiTarget()) {
        add([tree = trees[index]->HostMtView()](int leaf, auto k) {
          return tree.LeafValue(leaf)(k);
        });
      } else {
        add([tree = trees[index]->HostScView()](int leaf, auto) { return tree.LeafValue(leaf); });
      }
    }
  }

  void PredictContribution(DMatrix* matrix, Floats* out, GBTreeModel const& model, bst_tree_t end,
                           bool approximate, int condition, unsigned) const override {
    if (condition != 0) Fail("shard_predictor has no conditioned contributions, like XGBoost.");
    Explain(matrix, out, model, end, api::Explanation::kContributions, approximate);
  }

  void PredictInteractionContributions(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                                       bst_tree_t end, bool approximate) const override {
    Explain(matrix, out, model, end, api::Explanation::kInteractions, approximate);
  }

 private:
  [[nodiscard]] DMatrixSource Source(DMatrix* matrix, GBTreeModel const& model) const {
    return {ctx_, matrix, model.Cats()};
  }

  void Explain(DMatrix* matrix, Floats* out, GBTreeModel const& model, bst_tree_t end,
               api::Explanation kind, bool approximate) const {
    predictor_.Explain(TreeModelView{model}, EndOrAll(model, end), Source(matrix, model),
                       FieldsOf(matrix->Info()), kind, approximate, &out->HostVector());
  }

  std::shared_ptr<api::BoosterState> state_;
  api::Predictor predictor_;
};

XGBOOST_REGISTER_PREDICTOR(ShardPredictor, "shard_predictor")
    .describe("Predicts on any number of GPUs or on the CPU, with the same results.")
    .set_body([](xgboost::Context const* ctx) { return new ShardPredictor{ctx}; });

}  // namespace
}  // namespace shardwood::adapter

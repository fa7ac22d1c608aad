// The registered updater "grow_shard_hist", for a sequence such as "grow_shard_hist,prune" and for
// programs without a booster. XGBoost gives it gradients and takes row positions in host memory.
#include <xgboost/tree_updater.h>

#include <memory>
#include <vector>

#include "api/collective_call.h"
#include "release.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/reg_tree.h"
#include "xgboost/common/tree_params.h"

namespace shardwood::adapter {
namespace {

class ShardUpdater final : public xgboost::TreeUpdater {
 public:
  explicit ShardUpdater(xgboost::Context const* ctx) : TreeUpdater{ctx}, state_{JoinState(ctx)} {
    hist_param_.UpdateAllowUnknown(xgboost::Args{});
  }

  [[nodiscard]] char const* Name() const override { return kUpdaterName; }

  release::UsedNames Configure(xgboost::Args const& args) override {
    ConfigureWithoutBooster(state_.get(), args);
    return release::UpdateParam(&hist_param_, args);
  }

  void LoadConfig(xgboost::Json const& in) override { LoadHistParam(in, &hist_param_); }

  void SaveConfig(xgboost::Json* out) const override {
    (*out)["hist_train_param"] = xgboost::ToJson(hist_param_);
  }

  void Update(xgboost::tree::TrainParam const* param, xgboost::GradientContainer* gradients,
              xgboost::DMatrix* matrix,
              xgboost::common::Span<xgboost::HostDeviceVector<xgboost::bst_node_t>> out_positions,
              std::vector<xgboost::RegTree*> const& trees) override {
    api::RunCollectively([&](Communicator& comm) {
      auto const call_scope = state_->BeginCall();
      auto const shards = state_->Lock(comm, ViewOf(matrix->Info()));
      auto const& fields = shards.FreshFields();
      api::CheckTrainable(fields);
      auto const& bins =
          shards.Matrix()->Bins(comm, DMatrixSource{ctx_, matrix, nullptr}, param->max_bin);
      api::RoundGradients uploaded;
      uploaded.Upload(ViewOf(*gradients), shards.Rows());
      for (std::size_t i = 0; i < trees.size(); ++i) {
        api::TreeRequest const request{
            .params =
                ReadTreeParams(*param, hist_param_, matrix->Info(), trees[i]->IsMultiTarget()),
            // An updater is not told the round, so its draws follow the booster's generator.
            .key = RandomKey{}.With(ctx_->Rng()()),
            .write = [&](std::size_t, std::size_t, Tree const& tree) {
              WriteTree(tree, param->learning_rate, ctx_, trees[i]);
            }};
        builder_.Grow(comm, request, state_->Current(), bins, fields, uploaded, nullptr);
        if (i < out_positions.size()) out_positions[i].HostVector() = builder_.LastLeaves();
      }
    });
  }

 private:
  std::shared_ptr<api::BoosterState> state_;
  xgboost::tree::HistMakerTrainParam hist_param_;
  api::TreeBuilder builder_;
};

[[maybe_unused]] auto const& kRegistration =
    dmlc::Registry<xgboost::TreeUpdaterReg>::Get()
        ->__REGISTER__(kUpdaterName)
        .describe("Grows trees from histograms of rows that are sharded over GPUs.")
        .set_body([](xgboost::Context const* ctx, xgboost::ObjInfo const*) {
          return new ShardUpdater{ctx};
        });

}  // namespace
}  // namespace shardwood::adapter

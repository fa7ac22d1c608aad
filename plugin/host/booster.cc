// The booster's registration and configuration.
#include "host/booster.h"

#include <utility>

namespace shardwood::host {
namespace {

using xgboost::Json;

constexpr char const* kStockUpdater = "grow_quantile_histmaker";

[[maybe_unused]] auto const& kRegistration =
    dmlc::Registry<xgboost::GradientBoosterReg>::Get()->__REGISTER_OR_GET__("gbtree").set_body(
        [](xgboost::LearnerModelParam const* shape, xgboost::Context const* ctx) {
          return new ShardBooster{shape, ctx};
        });

}  // namespace

ShardBooster::ShardBooster(xgboost::LearnerModelParam const* shape, xgboost::Context const* ctx)
    : GBTree{shape, ctx}, session_{Session::Start(ctx)} {
  session_->shape = shape;
}

ShardBooster::~ShardBooster() {
  if (predictor_ == nullptr) return;
  Deactivate();
  TrimDevices();
}

void ShardBooster::Configure(xgboost::Args const& args) {
  if (std::exchange(was_loaded_, false) && session_->active) session_->param.ShrinkToFit();
  session_->param.Update(args);
  auto const stock_args = TakeOwnNames(args);
  if (!session_->active && predictor_ != nullptr) Deactivate();
  if (session_->active) session_->Apply();

  auto const n_trees = model_.trees.size();
  GBTree::Configure(stock_args);
  session_->grows_on_shards = session_->active && !specified_updater_ &&
                              tparam_.process_type == xgboost::TreeProcessType::kDefault;
  if (!session_->active) return;
  session_->max_bin = tree_param_.max_bin;
  if (predictor_ == nullptr) Activate();
  if (session_->grows_on_shards) {
    // Stock's updater never runs, but it keeps the `hist` parameters in the configuration.
    Json hist_config{xgboost::Object{}};
    updaters_.front()->SaveConfig(&hist_config);
    updater_->LoadConfig(hist_config);
  }
  if (model_.trees.size() != n_trees) {  // They have moved to the queue of trees to update.
    margins_.Clear();
    predictor_->ForgetModel();
    if (gpu_predictor_) gpu_predictor_ = MakePredictor(ctx_);
  }
}

void ShardBooster::SaveConfig(Json* out) const {
  GBTree::SaveConfig(out);
  if (!session_->active) return;
  (*out)["shard_param"] = session_->param.ToJson();
  for (auto& updater : xgboost::get<xgboost::Array>((*out)["updater"])) {
    auto& name = xgboost::get<xgboost::String>(updater["name"]);
    if (name == kUpdaterName) name = kStockUpdater;  // Stock must be able to load this.
  }
}

void ShardBooster::LoadConfig(Json const& in) {
  GBTree::LoadConfig(in);
  auto const& config = xgboost::get<xgboost::Object const>(in);
  auto const stored = config.find("shard_param");
  session_->active = stored != config.end();
  if (session_->active) session_->param.FromJson(stored->second);
  was_loaded_ = true;
}

xgboost::Args ShardBooster::TakeOwnNames(xgboost::Args args) {
  for (auto& [name, value] : args) {
    if (name != "tree_method") continue;
    session_->active = value == "shard_hist";
    if (session_->active) value = "hist";
  }
  for (auto const& [name, value] : args) {
    if (name == "updater" && value.find(kUpdaterName) != std::string::npos) session_->active = true;
  }
  std::erase(args, std::pair<std::string, std::string>{"updater", kUpdaterName});
  return args;
}

void ShardBooster::Activate() {
  auto predictor = MakePredictor(ctx_);
  predictor_ = predictor.get();
  cpu_predictor_ = std::move(predictor);
  if (gpu_predictor_) gpu_predictor_ = MakePredictor(ctx_);
  updater_ = std::make_unique<ShardUpdater>(ctx_);
}

void ShardBooster::Deactivate() {
  predictor_ = nullptr;
  cpu_predictor_.reset();
  gpu_predictor_.reset();
  updater_.reset();
  margins_.Clear();
  gradients_ = {};
}

}  // namespace shardwood::host

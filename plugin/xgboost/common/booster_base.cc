// The booster's configuration.
#include "xgboost/common/booster_base.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>

#include "api/services.h"
#include "runtime/error.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/tree_params.h"

namespace shardwood::adapter {
namespace {

using xgboost::get;
using xgboost::Json;

constexpr char const* kHistUpdater = "grow_quantile_histmaker";
// The objects of a configuration that hold our parameters. The first says that the booster asked
// for `shard_hist`. The second does not, so it turns nothing on in a process without the
// accelerator.
constexpr char const* kAskedKey = "shard_param";
constexpr char const* kAcceleratedKey = "accel_param";

std::atomic<bool> accelerator_is_on{false};

/// XGBoost's own message would leave `shard_hist` out of the choices.
void CheckTreeMethod(std::string const& given) {
  std::string choices;
  for (std::string const name : {"approx", "auto", "exact", "hist", "shard_hist"}) {
    if (name == given) return;
    choices += (choices.empty() ? "'" : ", '") + name + "'";
  }
  Fail("Invalid Input: '", given, "', valid values are: {", choices, "}");
}

}  // namespace

void SetAccelerator(bool is_on) { accelerator_is_on = is_on; }

BoosterBase::BoosterBase(release::ModelShape const* shape, xgboost::Context const* ctx)
    : GBTree{shape, ctx}, state_{StartState(ctx)} {
  state_->n_outputs = [shape] { return std::max<std::size_t>(shape->OutputLength(), 1); };
  hist_param_.UpdateAllowUnknown(xgboost::Args{});
}

BoosterBase::~BoosterBase() { Deactivate(); }

void BoosterBase::Reconfigure(xgboost::Args const& args,
                              std::function<void(xgboost::Args const&)> const& configure_gbtree) {
  own_settings_.reset();
  if (std::exchange(was_loaded_, false) && (state_->asked || accelerator_is_on)) {
    state_->param.ShrinkToFit();
  }
  state_->param.Update(args);
  auto const n_trees = model_.trees.size();
  configure_gbtree(TakeOwnNames(args));
  state_->active = RunsOnShardwood();
  state_->grows_on_shards = state_->active && !specified_updater_ &&
                            tparam_.process_type == xgboost::TreeProcessType::kDefault;
  if (!state_->active) return Deactivate();

  if (!booster_) booster_.emplace(state_);
  // With process_type=update, the trees have moved to the queue of trees to update.
  if (model_.trees.size() != n_trees) booster_->ForgetModel();
  state_->max_bin = tree_param_.max_bin;
  if (state_->grows_on_shards) {
    // XGBoost's updater never runs, but it keeps the `hist` parameters in the configuration.
    Json config{xgboost::Object{}};
    updaters_.front()->SaveConfig(&config);
    LoadHistParam(config, &hist_param_);
  }
  // This comes last, so that a bad value of ours loses none of the other parameters in `args`.
  state_->Apply();
}

void BoosterBase::SaveConfig(Json* out) const {
  GBTree::SaveConfig(out);
  if (!state_->asked && (!state_->active || state_->param == api::ShardParam{})) return;
  auto& saved = (*out)[state_->asked ? kAskedKey : kAcceleratedKey] = xgboost::Object{};
  for (auto const& [name, text] : state_->param.Save()) saved[name] = xgboost::String{text};
  for (auto& updater : get<xgboost::Array>((*out)["updater"])) {
    auto& name = get<xgboost::String>(updater["name"]);
    if (name == kUpdaterName) name = kHistUpdater;  // XGBoost alone must be able to load this.
  }
}

void BoosterBase::LoadConfig(Json const& in) {
  own_settings_.reset();
  GBTree::LoadConfig(in);
  auto const& config = get<xgboost::Object const>(in);
  state_->asked = config.contains(kAskedKey);
  state_->active = RunsOnShardwood();
  auto const stored = config.find(state_->asked ? kAskedKey : kAcceleratedKey);
  was_loaded_ = stored != config.end();
  if (!was_loaded_) return;
  xgboost::Args saved;
  for (auto const& [name, text] : get<xgboost::Object const>(stored->second)) {
    saved.emplace_back(name, get<xgboost::String const>(text));
  }
  state_->param.Load(saved);
}

void BoosterBase::Slice(Layer begin, Layer end, Layer step, xgboost::GradientBooster* out,
                        bool* out_of_bound) const {
  GBTree::Slice(begin, end, step, out, out_of_bound);
  if (auto* const part = dynamic_cast<BoosterBase*>(out)) {
    part->state_->last_round = state_->last_round;
  }
}

xgboost::Args BoosterBase::TakeOwnNames(xgboost::Args args) {
  for (auto& [name, value] : args) {
    if (name != "tree_method") continue;
    CheckTreeMethod(value);
    state_->asked = value == "shard_hist";
    if (state_->asked) value = "hist";
  }
  for (auto const& [name, value] : args) {
    if (name == "updater" && value.find(kUpdaterName) != std::string::npos) state_->asked = true;
  }
  std::erase(args, std::pair<std::string, std::string>{"updater", kUpdaterName});
  return args;
}

bool BoosterBase::RunsOnShardwood() const {
  if (state_->asked || !accelerator_is_on) return state_->asked;
  auto const method = tparam_.tree_method;
  // In a distributed job, the other workers may have no accelerator, and would make other calls.
  return (method == xgboost::TreeMethod::kAuto || method == xgboost::TreeMethod::kHist) &&
         !specified_updater_ && tparam_.process_type == xgboost::TreeProcessType::kDefault &&
         !ctx_->IsSycl() && !api::IsDistributed();
}

void BoosterBase::Deactivate() {
  if (!booster_) return;
  booster_.reset();
  state_->Context().Trim();
}

}  // namespace shardwood::adapter

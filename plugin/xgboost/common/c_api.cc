// The functions of shardwood/c_api.h.
#include "xgboost/common/c_api.h"

#include <xgboost/json.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/collective_call.h"
#include "api/cut_check.h"
#include "api/direct_call.h"
#include "api/services.h"
#include "api/test_switches.h"
#include "api/version.h"
#include "runtime/error.h"
#include "runtime/interrupt.h"
#include "runtime/stats.h"
#include "shardwood/c_api.h"
#include "shardwood/predict.h"
#include "xgboost/common/booster_base.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/learner.h"
#include "xgboost/common/metric_wrapper.h"
#include "xgboost/common/objective_wrapper.h"

namespace shardwood::adapter {
namespace {

using xgboost::Json;

void Return(Json const& value, char const** out) {
  thread_local std::string text;
  text.clear();
  Json::Dump(value, &text);
  Deref(out) = text.c_str();
}

/// Whether the margins of this booster's rounds need not leave the shards.
bool TrainsOnShards(xgboost::Learner const& learner) {
  return ActiveState(learner.Ctx()) && LinkOfObjective(LearnerParts::Objective(learner));
}

/// The same for its evaluations. Warns of each metric that XGBoost must compute.
bool EvaluatesOnShards(xgboost::Learner const& learner) {
  auto const state = ActiveState(learner.Ctx());
  if (!state) return false;
  bool has_all = true;
  for (auto const& metric : LearnerParts::Metrics(learner)) {
    if (IsWrapped(*metric)) continue;
    state->WarnOfUnknown("metric", metric->Name());
    has_all = false;
  }
  return has_all && TrainsOnShards(learner);
}

/// Runs one of XGBoost's C functions, as a `DirectCall` if the booster `qualifies`.
template <typename Call>
int CallDirectly(BoosterHandle booster, bool (*qualifies)(xgboost::Learner const&),
                 Call const& call) {
  std::optional<api::DirectCall> direct;
  auto const status = Guarded([&] {
    if (qualifies(ConfiguredLearner(booster))) direct.emplace();
  });
  return status != 0 ? status : call();
}

/// In a distributed job, makes the calls within one of XGBoost's C functions share one roll call.
/// Only a `DirectCall` can, because XGBoost has no collectives of its own there.
template <typename Call>
int AsOneCollectiveCall(Call const& call) {
  if (api::DirectCall::Current() == nullptr || !api::IsDistributed()) return call();
  return Guarded([&] {
    api::RunOptimistically([&](Communicator&) {
      if (call() == 0) return;
      auto const* const ours = api::FindLastError(XGBGetLastError());
      throw ours != nullptr ? *ours : Error{XGBGetLastError()};
    });
  });
}

std::shared_ptr<ShardedMatrix> ShardsOfHandle(DMatrixHandle matrix) {
  return ShardsOf(MatrixOf(matrix)->Info());
}

Json Describe(std::vector<api::ShardPlace> const& places, bool values_on_host = false) {
  std::vector<Json> shards;
  for (auto const& shard : places) {
    auto& entry = shards.emplace_back(xgboost::Object{});
    entry["device"] = shard.device->Name();
    if (shard.device->IsSpill()) entry["streamed"] = xgboost::Boolean{true};
    if (values_on_host) entry["values_on_host"] = xgboost::Boolean{true};
    entry["begin"] = xgboost::Integer{static_cast<std::int64_t>(shard.begin)};
    entry["end"] = xgboost::Integer{static_cast<std::int64_t>(shard.end)};
  }
  return Json{xgboost::Array{std::move(shards)}};
}

}  // namespace

XGB_DLL int ShardwoodBuildInfo(char const** out_json) {
  return Guarded([&] {
    Json info{xgboost::Object{}};
    info["version"] = std::string{api::Version()};
    info["cuda"] = xgboost::Boolean{SHARDWOOD_CUDA != 0};
    Return(info, out_json);
  });
}

XGB_DLL int ShardwoodVisibleGpus(int* out_count) {
  return Guarded([&] { Deref(out_count) = VisibleGpus(); });
}

XGB_DLL int ShardwoodStats(char const** out_json) {
  return Guarded([&] {
    Json stats{xgboost::Object{}};
    for (int index = 0; index < static_cast<int>(Stat::kCount); ++index) {
      auto const stat = static_cast<Stat>(index);
      stats[StatName(stat)] = xgboost::Integer{GetStat(stat)};
    }
    Return(stats, out_json);
  });
}

XGB_DLL int ShardwoodPlacement(DMatrixHandle matrix, char const** out_json) {
  return Guarded([&] {
    auto const shards = ShardsOfHandle(matrix);
    std::scoped_lock const lock{shards->Mutex()};
    auto const places =
        shards->Rows() ? api::PlacesOf(*shards->Rows()) : std::vector<api::ShardPlace>{};
    Return(Describe(places, shards->ValuesAreOnHost()), out_json);
  });
}

XGB_DLL int ShardwoodBoosterInfo(BoosterHandle booster, char const** out_json) {
  return Guarded([&] {
    auto const& learner = Deref(static_cast<xgboost::Learner*>(booster));
    auto const* const trees =
        dynamic_cast<xgboost::gbm::GBTree const*>(LearnerParts::Booster(learner));
    auto const* const ours = dynamic_cast<BoosterBase const*>(trees);
    Json info{xgboost::Object{}};
    info["predicts"] = xgboost::Boolean{ours != nullptr && ours->State().active};
    info["grows"] = xgboost::Boolean{ours != nullptr && ours->State().grows_on_shards};
    info["evaluates"] = xgboost::Boolean{
        ours != nullptr && ours->State().active &&
        std::ranges::all_of(LearnerParts::Metrics(learner),
                            [](auto const& metric) { return IsWrapped(*metric); })};
    info["predates"] = xgboost::Boolean{trees != nullptr && ours == nullptr};
    info["shards"] = ours != nullptr ? Describe(ours->State().last_round) : Describe({});
    Return(info, out_json);
  });
}

XGB_DLL int ShardwoodSetAccelerator(int is_on) {
  SetAccelerator(is_on != 0);
  return 0;
}

XGB_DLL int ShardwoodHasFeatureInfoOf(BoosterHandle booster, DMatrixHandle matrix, int* out) {
  return Guarded([&] {
    auto const& learner = Deref(static_cast<xgboost::Learner*>(booster));
    auto const& info = MatrixOf(matrix)->Info();
    std::vector<std::string> names;
    std::vector<std::string> types;
    learner.GetFeatureNames(&names);
    learner.GetFeatureTypes(&types);
    bool const has_types = !types.empty() || info.feature_type_names.empty();
    Deref(out) = static_cast<int>(names == info.feature_names && has_types);
  });
}

XGB_DLL int ShardwoodStartWatchingSigint() {
  StartWatchingSigint();
  return 0;
}

XGB_DLL int ShardwoodStopWatchingSigint() { return StopWatchingSigint() ? 1 : 0; }

XGB_DLL int ShardwoodPromiseFieldNotices() {
  HashCache::TrustExpiry();
  return 0;
}

XGB_DLL int ShardwoodFieldWillChange(DMatrixHandle matrix) {
  return Guarded([&] { ExpireFields(MatrixOf(matrix)->Info()); });
}

XGB_DLL int ShardwoodDMatrixNoteReference(DMatrixHandle matrix) {
  return Guarded([&] { NoteReference(MatrixOf(matrix)->Info()); });
}

XGB_DLL int ShardwoodSetGlobalRows(DMatrixHandle matrix, std::uint64_t const* begins,
                                   std::uint64_t const* sizes, bst_ulong n_runs) {
  return Guarded([&] {
    std::vector<RowRun> runs;
    runs.reserve(n_runs);
    for (bst_ulong i = 0; i < n_runs; ++i)
      runs.push_back({(&Deref(begins))[i], (&Deref(sizes))[i]});
    auto const shards = ShardsOfHandle(matrix);
    std::scoped_lock const lock{shards->Mutex()};
    shards->DeclareGlobalRows(std::move(runs));
  });
}

XGB_DLL int ShardwoodUpdateOneIter(BoosterHandle booster, int iteration, DMatrixHandle train) {
  return CallDirectly(booster, TrainsOnShards,
                      [&] { return XGBoosterUpdateOneIter(booster, iteration, train); });
}

XGB_DLL int ShardwoodEvalOneIter(BoosterHandle booster, int iteration, DMatrixHandle matrices[],
                                 char const* names[], bst_ulong n_matrices,
                                 char const** out_result) {
  api::EvaluationScope const scope;
  auto const evaluate = [&] {
    return XGBoosterEvalOneIter(booster, iteration, matrices, names, n_matrices, out_result);
  };
  // XGBoost's training loop also calls this when it has nothing to evaluate.
  return CallDirectly(booster, EvaluatesOnShards,
                      [&] { return n_matrices > 0 ? AsOneCollectiveCall(evaluate) : evaluate(); });
}

XGB_DLL int ShardwoodLastErrorCode(int* out_worker) {
  static_assert(static_cast<int>(ErrorCode::kWorkerLost) == SHARDWOOD_ERROR_WORKER_LOST &&
                static_cast<int>(ErrorCode::kWorkerFailed) == SHARDWOOD_ERROR_WORKER_FAILED);
  auto const* const error = api::FindLastError(XGBGetLastError());
  if (out_worker != nullptr) *out_worker = error != nullptr ? error->worker : -1;
  return error != nullptr ? static_cast<int>(error->code) : SHARDWOOD_ERROR_OTHER;
}

XGB_DLL int ShardwoodSetTestSwitch(char const* name, std::int64_t value, std::int64_t* out_old) {
  return Guarded([&] {
    auto const old = api::SetTestSwitch(&Deref(name), value);
    if (out_old != nullptr) *out_old = old;
  });
}

}  // namespace shardwood::adapter

#include "xgboost/common/metric_wrapper.h"

#include <xgboost/c_api.h>

#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "api/collective_call.h"
#include "api/evaluation.h"
#include "api/services.h"
#include "metric/metric.h"
#include "release.h"
#include "runtime/nvtx.h"
#include "runtime/stats.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/loss_parameters.h"
#include "xgboost/common/upstream.h"

namespace shardwood::adapter {
namespace {

using xgboost::Json;

class MetricWrapper final : public xgboost::Metric {
 public:
  MetricWrapper(shardwood::Metric* metric, char const* suffix, xgboost::Metric* upstream)
      : metric_{metric}, suffix_{suffix != nullptr ? suffix : ""}, upstream_{upstream} {}

  release::UsedNames Configure(xgboost::Args const& args) override {
    parameters_.reset();
    return upstream_.In(ctx_).Configure(args);
  }
  void LoadConfig(Json const& in) override {
    parameters_.reset();
    upstream_.In(ctx_).LoadConfig(in);
  }
  void SaveConfig(Json* out) const override { upstream_.In(ctx_).SaveConfig(out); }
  [[nodiscard]] char const* Name() const override { return upstream_.In(ctx_).Name(); }

  double Evaluate(xgboost::HostDeviceVector<float> const& predictions,
                  std::shared_ptr<xgboost::DMatrix> matrix) override {
    auto const state = ActiveState(ctx_);
    std::optional<double> value;
    if (state) {
      api::RunCollectively([&](Communicator& comm) {
        auto const call_scope = state->BeginCall();
        NvtxRange const range{"metric"};
        auto const shards = state->Lock(comm, ViewOf(matrix->Info()));
        // Without rows there is nothing to compute, only each metric's convention to follow.
        // XGBoost's own collectives do that, and all workers must be ready for them.
        if (shards.Rows()->TotalRows() == 0) return comm.RollCall();
        AgreeOnConfig(comm, "eval_metric", *this);
        value =
            metric_(comm, Parameters(), shards.FreshFields(),
                    *api::PredictionsOnShards(comm, predictions.ConstHostVector(), shards.Rows()));
      });
    }
    if (!value) return upstream_.In(ctx_).Evaluate(predictions, matrix);
    AddStat(Stat::kMetrics);
    if (!std::isnan(*value)) return *value;
    if (std::string_view{Name()}.starts_with("auc")) {
      api::Warn("Dataset is empty, or contains only positive or negative samples.");
    }
    return std::nan("");  // The sign is printed, and the back ends do not agree on it.
  }

 private:
  LossParameters const& Parameters() {
    if (parameters_) return *parameters_;
    parameters_ = ReadParameters(upstream_.Config(ctx_));
    if (!suffix_.empty()) parameters_->suffix = std::strtof(suffix_.c_str(), nullptr);
    parameters_->minus = suffix_.ends_with('-');
    return *parameters_;
  }

  shardwood::Metric* metric_;
  std::string suffix_;
  Upstream<xgboost::Metric> upstream_;
  std::optional<LossParameters> parameters_;
};

struct MetricFactory {
  xgboost::MetricReg upstream;

  xgboost::Metric* operator()(char const* suffix) const {
    return new MetricWrapper{FindMetric(upstream.name), suffix, upstream.body(suffix)};
  }
};

[[maybe_unused]] bool const kMetricsAreWrapped =
    WrapFactories<xgboost::MetricReg, MetricFactory>(FindMetric);

}  // namespace

bool IsWrapped(xgboost::Metric const& metric) {
  return dynamic_cast<MetricWrapper const*>(&metric) != nullptr;
}

/// For Shardwood's own tests, since XGBoost's C API cannot list its metrics: their names, with a
/// space after each.
XGB_DLL char const* ShardwoodRegisteredMetrics() {
  thread_local std::string names;
  names.clear();
  for (auto const* entry : dmlc::Registry<xgboost::MetricReg>::List()) names += entry->name + ' ';
  return names.c_str();
}

}  // namespace shardwood::adapter

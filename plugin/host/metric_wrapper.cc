#include <xgboost/logging.h>
#include <xgboost/metric.h>

#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "host/session.h"
#include "host/stock.h"
#include "objective/metric.h"
#include "runtime/error.h"
#include "runtime/stats.h"

namespace shardwood::host {
namespace {

using xgboost::Json;

/// The predictions that `host` holds or stands for, in `layout`.
std::shared_ptr<Column<float> const> OnShards(xgboost::HostDeviceVector<float> const& host,
                                              LayoutPtr const& layout) {
  auto const upload = [&](std::span<float const> values) {
    if (values.empty() || values.size() % layout->Rows() != 0) {
      Fail("label and prediction size not match: there are ", values.size(), " predictions for ",
           layout->Rows(), " rows.");
    }
    return std::make_shared<Column<float> const>(
        Column<float>::FromHost(layout, values, values.size() / layout->Rows()));
  };
  auto const* const call = DirectCall::Current();
  if (call == nullptr || !call->predictions) return upload(host.ConstHostVector());
  auto const& predictions = call->predictions;
  return *predictions->Rows() == *layout ? predictions : upload(predictions->ToHost());
}

class MetricWrapper final : public xgboost::Metric {
 public:
  MetricWrapper(shardwood::Metric* metric, char const* suffix, xgboost::Metric* stock)
      : metric_{metric}, suffix_{suffix != nullptr ? suffix : ""}, stock_{stock} {}

  void Configure(xgboost::Args const& args) override {
    parameters_.reset();
    stock_.In(ctx_).Configure(args);
  }
  void LoadConfig(Json const& in) override {
    parameters_.reset();
    stock_.In(ctx_).LoadConfig(in);
  }
  void SaveConfig(Json* out) const override { stock_.In(ctx_).SaveConfig(out); }
  [[nodiscard]] char const* Name() const override { return stock_.In(ctx_).Name(); }

  double Evaluate(xgboost::HostDeviceVector<float> const& predictions,
                  std::shared_ptr<xgboost::DMatrix> matrix) override {
    auto const session = Session::OfShardBooster(ctx_);
    // Without rows there is nothing to compute, only each metric's convention to follow.
    if (!session || matrix->Info().num_row_ == 0) {
      return stock_.In(ctx_).Evaluate(predictions, matrix);
    }
    auto const lease = session->Open(matrix->Info());
    auto const value =
        metric_(Parameters(), lease.FreshFields(), *OnShards(predictions, lease.Rows()));
    AddStat(Stat::kMetrics);
    if (!std::isnan(value)) return value;
    if (std::string_view{Name()}.starts_with("auc")) {
      LOG(WARNING) << "Dataset is empty, or contains only positive or negative samples.";
    }
    return std::nan("");  // The sign is printed, and the back ends do not agree on it.
  }

 private:
  LossParameters const& Parameters() {
    if (parameters_) return *parameters_;
    parameters_ = ReadParameters(stock_.Config(ctx_));
    if (!suffix_.empty()) parameters_->suffix = std::strtof(suffix_.c_str(), nullptr);
    parameters_->minus = suffix_.ends_with('-');
    return *parameters_;
  }

  shardwood::Metric* metric_;
  std::string suffix_;
  Stock<xgboost::Metric> stock_;
  std::optional<LossParameters> parameters_;
};

struct Factory {
  xgboost::MetricReg stock;

  xgboost::Metric* operator()(char const* suffix) const {
    return new MetricWrapper{FindMetric(stock.name), suffix, stock.body(suffix)};
  }
};

[[maybe_unused]] bool const kWrapped = WrapFactories<xgboost::MetricReg, Factory>(FindMetric);

}  // namespace

bool EveryMetricIsWrapped() { return AllFactoriesAre<xgboost::MetricReg, Factory>(); }

}  // namespace shardwood::host

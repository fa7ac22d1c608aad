#include <xgboost/logging.h>
#include <xgboost/metric.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "collective/world.h"
#include "host/session.h"
#include "host/stock.h"
#include "host/world.h"
#include "objective/metric.h"
#include "runtime/error.h"
#include "runtime/stats.h"

namespace shardwood::host {
namespace {

using xgboost::Json;

/// The predictions that `host` holds or stands for, in `layout`.
std::shared_ptr<Column<float> const> OnShards(xgboost::HostDeviceVector<float> const& host,
                                              LayoutPtr const& layout) {
  auto const* const call = DirectCall::Current();
  auto direct = call != nullptr ? call->predictions : nullptr;
  auto const n_rows = layout->Rows();
  auto const own_width = direct ? direct->Width() : host.Size() / std::max<std::size_t>(n_rows, 1);
  // A process without rows has no width of its own.
  std::size_t const width = LargestInWorld(static_cast<std::int64_t>(own_width));
  if (direct && *direct->Rows() == *layout && own_width == width) return direct;

  auto const moved = direct ? direct->ToHost() : std::vector<float>{};
  auto const& values = direct ? moved : host.ConstHostVector();
  if (width == 0 || values.size() != n_rows * width) {
    Fail("label and prediction size not match: there are ", values.size(), " predictions for ",
         n_rows, " rows.");
  }
  return std::make_shared<Column<float> const>(Column<float>::FromHost(layout, values, width));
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
    std::optional<double> value;
    if (session) {
      Together([&] {
        auto const lease = session->Open(matrix->Info());
        // Without rows there is nothing to compute, only each metric's convention to follow.
        if (lease.Rows()->TotalRows() == 0) return;
        AgreeOnConfig("eval_metric", *this);
        value = metric_(Parameters(), lease.FreshFields(), *OnShards(predictions, lease.Rows()));
      });
    }
    if (!value) return stock_.In(ctx_).Evaluate(predictions, matrix);
    AddStat(Stat::kMetrics);
    if (!std::isnan(*value)) return *value;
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

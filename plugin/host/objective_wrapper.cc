#include <xgboost/linalg.h>
#include <xgboost/objective.h>
#include <xgboost/task.h>

#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "host/session.h"
#include "host/stock.h"
#include "host/world.h"
#include "host/wrappers.h"
#include "objective/loss.h"

namespace shardwood::host {
namespace {

using xgboost::HostDeviceVector;
using xgboost::Json;
using xgboost::MetaInfo;

class ObjectiveWrapper;

/// Each booster's objective. The short-lived second one that stock makes for an intercept is not
/// in here, since the first has taken the place.
struct Registry {
  std::mutex mutex;
  std::map<xgboost::Context const*, ObjectiveWrapper const*> objectives;
};

// Never destroyed: Python may free a booster after the static destructors have run.
Registry& Objectives() {
  static auto* const registry = new Registry;
  return *registry;
}

class ObjectiveWrapper final : public xgboost::ObjFunction {
 public:
  ObjectiveWrapper(std::string name, xgboost::ObjFunction* stock)
      : name_{std::move(name)}, stock_{stock} {}

  ~ObjectiveWrapper() override {
    std::scoped_lock const lock{Objectives().mutex};
    auto const found = Objectives().objectives.find(ctx_);
    if (found != Objectives().objectives.end() && found->second == this) {
      Objectives().objectives.erase(found);
    }
  }

  void Configure(xgboost::Args const& args) override { Change().Configure(args); }
  void LoadConfig(Json const& in) override { Change().LoadConfig(in); }

  void SaveConfig(Json* out) const override {
    Own().SaveConfig(out);
    if (auto const* bias = LearntBias()) {
      for (auto const& [key, values] : kBiasKeys) {
        xgboost::F32Array array;
        array.GetArray() = bias->*values;
        (*out)[key] = std::move(array);
      }
    }
  }

  [[nodiscard]] char const* DefaultEvalMetric() const override { return Own().DefaultEvalMetric(); }
  [[nodiscard]] Json DefaultMetricConfig() const override { return Own().DefaultMetricConfig(); }
  [[nodiscard]] xgboost::ObjInfo Task() const override { return Own().Task(); }
  [[nodiscard]] xgboost::bst_target_t Targets(MetaInfo const& info) const override {
    return Own().Targets(info);
  }
  void ProbToMargin(xgboost::linalg::Vector<float>* base_score) const override {
    Own().ProbToMargin(base_score);
  }

  void GetGradient(HostDeviceVector<float> const& margins, MetaInfo const& info, std::int32_t round,
                   xgboost::linalg::Matrix<xgboost::GradientPair>* out) override {
    auto const session = Session::OfShardBooster(ctx_);
    if (session && session->grows_on_shards) {
      session->deferred = {out, CurrentLoss()};
    } else {
      Change().GetGradient(margins, info, round, out);
    }
  }

  void InitEstimation(MetaInfo const& info,
                      xgboost::linalg::Vector<float>* base_score) const override {
    auto const session = Session::OfShardBooster(ctx_);
    if (!session) return Own().InitEstimation(info, base_score);
    std::vector<float> scores;
    Together([&] {
      auto const lease = session->Open(info);
      AgreeOnConfig("objective", *this);
      scores = CurrentLoss()->Intercept(lease.FreshFields());
    });
    base_score->Reshape(scores.size());
    base_score->Data()->HostVector() = std::move(scores);
  }

  void PredTransform(HostDeviceVector<float>* margins) const override {
    auto const session = Session::OfShardBooster(ctx_);
    if (!session) return Own().PredTransform(margins);
    LimitScope const limits{session->Limits()};
    TransformOnHost(PredictionLink(), margins);
  }

  void EvalTransform(HostDeviceVector<float>* margins) override {
    auto const session = Session::OfShardBooster(ctx_);
    if (!session) return Own().EvalTransform(margins);
    LimitScope const limits{session->Limits()};
    auto const link = MetricLinkOf(name_);
    auto* const call = DirectCall::Current();
    if (call == nullptr || !call->predictions) return TransformOnHost(link, margins);
    if (link == Link::kIdentity) return;
    call->predictions = std::make_shared<Column<float> const>(Transform(link, *call->predictions));
  }

  [[nodiscard]] Link PredictionLink() const { return LinkOf(name_); }

 private:
  static constexpr std::pair<char const*, std::vector<float> PositionBias::*> kBiasKeys[] = {
      {"ti+", &PositionBias::relevant}, {"tj-", &PositionBias::irrelevant}};

  [[nodiscard]] xgboost::ObjFunction& Own() const { return stock_.In(ctx_); }

  /// The stock objective, for a call that may change it. It first gets what ours has learnt.
  xgboost::ObjFunction& Change() {
    if (LearntBias() != nullptr) {
      Json config{xgboost::Object{}};
      SaveConfig(&config);
      Own().LoadConfig(config);
    }
    parameters_.reset();
    loss_is_current_ = false;
    std::scoped_lock const lock{Objectives().mutex};
    Objectives().objectives.emplace(ctx_, this);
    return Own();
  }

  [[nodiscard]] PositionBias const* LearntBias() const {
    return loss_is_current_ ? loss_->Bias() : nullptr;
  }

  /// Predictions on several threads may ask at once.
  [[nodiscard]] LossParameters const& Parameters() const {
    std::scoped_lock const lock{mutex_};
    if (!parameters_) parameters_ = ReadParameters(stock_.Config(ctx_));
    return *parameters_;
  }

  /// A loss survives a change of other parameters, such as a schedule's, with what it has prepared.
  [[nodiscard]] std::shared_ptr<Loss> const& CurrentLoss() const {
    if (loss_is_current_) return loss_;
    if (!loss_ || loss_parameters_ != Parameters()) {
      loss_ = MakeLoss(name_, Parameters());
      loss_parameters_ = Parameters();
    }
    if (auto* const bias = loss_->Bias()) {
      auto const config = stock_.Config(ctx_);
      for (auto const& [key, values] : kBiasKeys) {
        bias->*values = xgboost::get<xgboost::F32Array const>(config[key]);
      }
    }
    loss_is_current_ = true;
    return loss_;
  }

  void TransformOnHost(Link link, HostDeviceVector<float>* margins) const {
    if (link == Link::kIdentity) return;
    auto const& parameters = Parameters();
    auto const n_outputs =
        std::max<std::size_t>({parameters.num_class, parameters.alphas.size(), 1});
    auto& values = margins->HostVector();
    auto const n_rows = values.size() / n_outputs;
    auto const width = PredictionWidth(link, n_outputs);
    std::vector<float> narrower(width != n_outputs ? n_rows * width : 0);
    DeviceScope const scope{Device::Cpu()};
    Transform(Device::Cpu(), link, values.data(), n_rows, n_outputs,
              width != n_outputs ? narrower.data() : values.data());
    if (width != n_outputs) values = std::move(narrower);
  }

  std::string name_;
  Stock<xgboost::ObjFunction> stock_;
  mutable std::mutex mutex_;
  mutable std::optional<LossParameters> parameters_;
  mutable std::shared_ptr<Loss> loss_;
  mutable LossParameters loss_parameters_;
  mutable bool loss_is_current_ = false;
};

struct Factory {
  xgboost::ObjFunctionReg stock;

  xgboost::ObjFunction* operator()() const {
    return new ObjectiveWrapper{stock.name, stock.body()};
  }
};

[[maybe_unused]] bool const kWrapped = WrapFactories<xgboost::ObjFunctionReg, Factory>(IsKnownLoss);

}  // namespace

bool EverythingIsWrapped() {
  return AllFactoriesAre<xgboost::ObjFunctionReg, Factory>() && EveryMetricIsWrapped();
}

std::optional<Link> LinkOfBooster(xgboost::Context const* ctx) {
  std::scoped_lock const lock{Objectives().mutex};
  auto const found = Objectives().objectives.find(ctx);
  if (found == Objectives().objectives.end()) return std::nullopt;
  return found->second->PredictionLink();
}

}  // namespace shardwood::host

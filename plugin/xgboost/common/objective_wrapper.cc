#include "xgboost/common/objective_wrapper.h"

#include <xgboost/linalg.h>
#include <xgboost/task.h>

#include <utility>
#include <vector>

#include "api/collective_call.h"
#include "api/evaluation.h"
#include "objective/loss.h"
#include "objective_base.h"
#include "release.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/learner.h"
#include "xgboost/common/loss_parameters.h"
#include "xgboost/common/no_host_gradients.h"
#include "xgboost/common/upstream.h"

namespace shardwood::adapter {
namespace {

using xgboost::HostDeviceVector;
using xgboost::Json;
using xgboost::MetaInfo;

class ObjectiveWrapper final : public release::ObjectiveBase {
 public:
  ObjectiveWrapper(std::string name, xgboost::ObjFunction* upstream)
      : name_{std::move(name)}, upstream_{upstream} {}

  release::UsedNames Configure(xgboost::Args const& args) override {
    return Change().Configure(args);
  }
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

  /// With `device="cuda"`, XGBoost would take CUDA's logarithm, whose last bit can differ from the
  /// CPU's. Every margin starts from this value, so our boosters always get the CPU's.
  void ProbToMargin(xgboost::linalg::Vector<float>* base_score) const override {
    if (!ActiveState(ctx_)) return Own().ProbToMargin(base_score);
    auto const cpu = ctx_->MakeCPU();
    auto& scores = base_score->Data()->HostVector();
    xgboost::linalg::Vector<float> on_cpu{
        scores.begin(), scores.end(), {scores.size()}, cpu.Device()};
    upstream_.In(&cpu).ProbToMargin(&on_cpu);
    upstream_.In(ctx_);  // It must not keep the address of `cpu`.
    scores = on_cpu.Data()->ConstHostVector();
  }

  void GetGradient(HostDeviceVector<float> const& margins, MetaInfo const& info, std::int32_t round,
                   xgboost::linalg::Matrix<xgboost::GradientPair>* out) override {
    RestoreOutputs();
    auto const state = ActiveState(ctx_);
    if (state && state->GrowsOnShards(info.num_row_)) {
      state->deferred = {out, CurrentLoss()};
    } else {
      Change().GetGradient(margins, info, round, out);
    }
  }

  void InitEstimation(MetaInfo const& info,
                      xgboost::linalg::Vector<float>* base_score) const override {
    auto const state = ActiveState(ctx_);
    if (!state || state->LeavesToXGBoost(info.num_row_)) {
      return Own().InitEstimation(info, base_score);
    }
    std::vector<float> scores;
    api::RunCollectively([&](Communicator& comm) {
      auto const call_scope = state->BeginCall();
      auto const shards = state->Lock(comm, ViewOf(info));
      AgreeOnConfig(comm, "objective", *this);
      scores = CurrentLoss()->Intercept(comm, shards.FreshFields());
    });
    base_score->Reshape(scores.size());
    base_score->Data()->HostVector() = std::move(scores);
  }

  [[nodiscard]] Link PredictionLink() const { return LinkOf(name_); }

 private:
  static constexpr std::pair<char const*, std::vector<float> PositionBias::*> kBiasKeys[] = {
      {"ti+", &PositionBias::relevant}, {"tj-", &PositionBias::irrelevant}};

  [[nodiscard]] xgboost::ObjFunction& Own() const override { return upstream_.In(ctx_); }

  std::optional<Link> TransformForUser(Floats* margins) const override {
    auto const state = ActiveState(ctx_);
    if (!state) return std::nullopt;
    api::TransformOnHost(*state, PredictionLink(), &margins->HostVector());
    return PredictionLink();
  }

  std::optional<Link> TransformForMetrics(Floats* margins) const override {
    auto const state = ActiveState(ctx_);
    if (!state) return std::nullopt;
    auto const link = MetricLinkOf(name_);
    api::TransformForMetrics(*state, link, &margins->HostVector());
    return link;
  }

  /// XGBoost's objective, for a call that may change it. It first gets what ours has learnt.
  xgboost::ObjFunction& Change() {
    if (LearntBias() != nullptr) {
      Json config{xgboost::Object{}};
      SaveConfig(&config);
      Own().LoadConfig(config);
    }
    parameters_.reset();
    loss_is_current_ = false;
    return Own();
  }

  [[nodiscard]] PositionBias const* LearntBias() const {
    return loss_is_current_ ? loss_->Bias() : nullptr;
  }

  [[nodiscard]] LossParameters const& Parameters() const {
    if (!parameters_) parameters_ = ReadParameters(upstream_.Config(ctx_));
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
      auto const config = upstream_.Config(ctx_);
      for (auto const& [key, values] : kBiasKeys) {
        bias->*values = xgboost::get<xgboost::F32Array const>(config[key]);
      }
    }
    loss_is_current_ = true;
    return loss_;
  }

  std::string name_;
  Upstream<xgboost::ObjFunction> upstream_;
  mutable std::optional<LossParameters> parameters_;
  mutable std::shared_ptr<Loss> loss_;
  mutable LossParameters loss_parameters_;
  mutable bool loss_is_current_ = false;
};

struct ObjectiveFactory {
  xgboost::ObjFunctionReg upstream;

  xgboost::ObjFunction* operator()() const {
    return new ObjectiveWrapper{upstream.name, upstream.body()};
  }
};

[[maybe_unused]] bool const kObjectivesAreWrapped =
    WrapFactories<xgboost::ObjFunctionReg, ObjectiveFactory>(IsKnownLoss);

}  // namespace

std::optional<Link> LinkOfObjective(xgboost::ObjFunction const* objective) {
  auto const* const wrapper = dynamic_cast<ObjectiveWrapper const*>(objective);
  return wrapper != nullptr ? std::optional{wrapper->PredictionLink()} : std::nullopt;
}

Link LinkOfPrediction(xgboost::Learner const& learner, bool output_margin) {
  auto const link =
      output_margin ? Link::kIdentity : LinkOfObjective(LearnerParts::Objective(learner));
  if (!link) Fail("Shardwood cannot apply this objective's transform itself. Predict margins.");
  return *link;
}

std::string NameOfObjective(xgboost::ObjFunction const& objective) {
  Json config{xgboost::Object{}};
  objective.SaveConfig(&config);
  return xgboost::get<xgboost::String const>(config["name"]);
}

}  // namespace shardwood::adapter

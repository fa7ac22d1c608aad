// An objective and a metric that Shardwood does not have, as another plugin would register them.
#include <gtest/gtest.h>
#include <xgboost/linalg.h>
#include <xgboost/metric.h>
#include <xgboost/objective.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "shardwood/c_api.h"
#include "support.h"

namespace {

using xgboost::Json;
using Floats = xgboost::HostDeviceVector<float>;

/// Squared error under another name.
class OtherObjective final : public xgboost::ObjFunction {
 public:
  void Configure(xgboost::Args const&) override {}
  void LoadConfig(Json const&) override {}
  void SaveConfig(Json* out) const override { (*out)["name"] = xgboost::String{"other:squared"}; }
  [[nodiscard]] char const* DefaultEvalMetric() const override { return "rmse"; }
  [[nodiscard]] xgboost::ObjInfo Task() const override { return xgboost::ObjInfo::kRegression; }

  void GetGradient(Floats const& margins, xgboost::MetaInfo const& info, std::int32_t,
                   xgboost::linalg::Matrix<xgboost::GradientPair>* out) override {
    auto const& labels = info.labels.Data()->ConstHostVector();
    for (std::size_t row = 0; row < labels.size(); ++row) {
      out->Data()->HostVector()[row] = {margins.ConstHostVector().at(row) - labels[row], 1};
    }
  }
};

/// The largest prediction.
class OtherMetric final : public xgboost::Metric {
 public:
  [[nodiscard]] char const* Name() const override { return "largest"; }
  double Evaluate(Floats const& predictions, std::shared_ptr<xgboost::DMatrix>) override {
    return predictions.Empty() ? NAN : std::ranges::max(predictions.ConstHostVector());
  }
};

XGBOOST_REGISTER_OBJECTIVE(OtherObjective, "other:squared").set_body([] {
  return new OtherObjective;
});
XGBOOST_REGISTER_METRIC(OtherMetric, "largest").set_body([](char const*) {
  return new OtherMetric;
});

std::vector<std::string> logged;

struct Outcome {
  std::vector<float> predictions;
  std::string last_evaluation;
  std::int64_t trees = 0;
  std::int64_t gradients = 0;
  std::int64_t metrics = 0;
  std::vector<std::string> warnings;
};

constexpr int kRounds = 3;

Outcome Train(char const* objective, std::vector<char const*> const& metrics) {
  constexpr std::size_t kRows = 200;
  std::mt19937 random{0};
  std::vector<float> values(kRows);
  for (auto& value : values) value = static_cast<float>(random() % 50);
  DMatrixHandle matrix = nullptr;
  EXPECT_EQ(XGDMatrixCreateFromMat(values.data(), kRows, 1, NAN, &matrix), 0);
  EXPECT_EQ(XGDMatrixSetInfoFromInterface(
                matrix, "label", xgboost::linalg::Make1dInterface(values.data(), kRows).c_str()),
            0);
  BoosterHandle booster = nullptr;
  EXPECT_EQ(XGBoosterCreate(&matrix, 1, &booster), 0);
  for (auto const& [name, value] : {std::pair{"tree_method", "shard_hist"},
                                    {"n_gpus", "0"},
                                    {"base_score", "1"},
                                    {"objective", objective}}) {
    XGBoosterSetParam(booster, name, value);
  }
  for (auto const* metric : metrics) XGBoosterSetParam(booster, "eval_metric", metric);

  XGBRegisterLogCallback([](char const* message) { logged.emplace_back(message); });
  Outcome outcome{.trees = -Counter("trees_grown"),
                  .gradients = -Counter("gradients"),
                  .metrics = -Counter("metrics")};
  for (int round = 0; round < kRounds; ++round) {
    char const* name = "train";
    char const* text = "";
    EXPECT_EQ(ShardwoodUpdateOneIter(booster, round, matrix), 0) << XGBGetLastError();
    EXPECT_EQ(ShardwoodEvalOneIter(booster, round, &matrix, &name, 1, &text), 0);
    outcome.last_evaluation = text;
  }
  outcome.trees += Counter("trees_grown");
  outcome.gradients += Counter("gradients");
  outcome.metrics += Counter("metrics");
  outcome.warnings = std::exchange(logged, {});

  bst_ulong const* shape = nullptr;
  bst_ulong n_dimensions = 0;
  float const* predictions = nullptr;
  EXPECT_EQ(XGBoosterPredictFromDMatrix(booster, matrix,
                                        R"({"type": 0, "training": false, "iteration_begin": 0,
                                            "iteration_end": 0, "strict_shape": false})",
                                        &shape, &n_dimensions, &predictions),
            0);
  outcome.predictions.assign(predictions, predictions + kRows);
  XGBoosterFree(booster);
  XGDMatrixFree(matrix);
  return outcome;
}

TEST(UnknownLoss, XGBoostComputesAnUnknownObjectiveWithOneWarning) {
  auto const expected = Train("reg:squarederror", {"rmse"});
  auto const actual = Train("other:squared", {"rmse"});
  EXPECT_EQ(actual.predictions, expected.predictions);
  EXPECT_EQ(actual.last_evaluation, expected.last_evaluation);
  EXPECT_EQ(actual.trees, kRounds);
  EXPECT_EQ(actual.gradients, 0);
  EXPECT_EQ(actual.metrics, kRounds);
  ASSERT_EQ(actual.warnings.size(), 1);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "objective other:squared", actual.warnings[0]);
}

TEST(UnknownLoss, XGBoostComputesAnUnknownMetricWithOneWarning) {
  auto const actual = Train("reg:squarederror", {"rmse", "largest"});
  auto const text = actual.last_evaluation.substr(actual.last_evaluation.rfind(':') + 1);
  EXPECT_EQ(std::stof(text), std::ranges::max(actual.predictions));
  EXPECT_EQ(actual.gradients, kRounds);
  EXPECT_EQ(actual.metrics, kRounds);
  ASSERT_EQ(actual.warnings.size(), 1);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "metric largest", actual.warnings[0]);
}

TEST(UnknownLoss, TheMarginsOfOtherBoostersStayOnTheShards) {
  auto const downloads = [](char const* objective, char const* metric) {
    auto const before = Counter("margin_downloads");
    Train(objective, {metric});
    return Counter("margin_downloads") - before - 1;  // One is for the prediction at the end.
  };
  EXPECT_EQ(downloads("reg:squarederror", "rmse"), 0);
  EXPECT_EQ(downloads("reg:squarederror", "largest"), kRounds);
  EXPECT_EQ(downloads("other:squared", "rmse"), 2 * kRounds);
}

}  // namespace

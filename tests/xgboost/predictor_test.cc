// shard_predictor through XGBoost's own interface, with no booster, beside stock's cpu_predictor.
#include <gtest/gtest.h>
#include <xgboost/learner.h>
#include <xgboost/predictor.h>

#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "shardwood/c_api.h"
#include "shardwood/predict.h"
#include "src/data/proxy_dmatrix.h"
#include "src/gbm/gbtree_model.h"
#include "support.h"

namespace {

using xgboost::Args;
using xgboost::DMatrix;
using xgboost::Predictor;
using xgboost::RegTree;
using Floats = std::vector<float>;

constexpr std::size_t kRows = 300;
constexpr std::uint32_t kColumns = 4;
constexpr std::uint32_t kOutputs = 2;

struct Place {
  int n_gpus;
  int n_shards;
};

std::vector<Place> Places() {
  int n_gpus = 0;
  ShardwoodVisibleGpus(&n_gpus);
  std::vector<Place> places{{0, 1}, {0, 3}};
  if (n_gpus > 0) places.insert(places.end(), {{1, 1}, {1, 3}});
  return places;
}

class ShardPredictor : public testing::TestWithParam<Place> {
 protected:
  ShardPredictor() {
    ctx_.UpdateAllowUnknown(Args{{"nthread", "2"}});
    ours_.reset(Predictor::Create("shard_predictor", &ctx_));
    ours_->Configure({{"n_gpus", std::to_string(GetParam().n_gpus)},
                      {"n_shards", std::to_string(GetParam().n_shards)}});
    stock_.reset(Predictor::Create("cpu_predictor", &ctx_));
    for (auto& cell : cells_) cell = random_() % 8 == 0 ? NAN : Value();
    for (int round = 0; round < 3; ++round) Boost();
  }

  float Value() { return static_cast<float>(random_() % 12) / 2 - 1; }

  /// Adds a tree for each output, with two numeric splits and one on the last column's categories.
  void Boost() {
    xgboost::gbm::TreesOneIter round(kOutputs);
    for (auto& trees : round) {
      auto& tree = *trees.emplace_back(std::make_unique<RegTree>(1, kColumns));
      std::vector<std::uint32_t> const right_set{0x50000000};
      tree.ExpandNode(0, random_() % 3, Value(), true, 0, 0, 0, 1, 10, 4, 6);
      tree.ExpandNode(1, random_() % 3, Value(), false, 0, Value() / 7, Value() / 7, 1, 4, 1, 3);
      tree.ExpandCategorical(2, 3, right_set, true, 0, Value() / 7, Value() / 7, 1, 6, 4, 2);
    }
    model_.CommitModel(std::move(round));
  }

  [[nodiscard]] std::string Interface(std::size_t n_columns) const {
    return R"({"version": 3, "typestr": "<f4", "shape": [)" + std::to_string(kRows) + ", " +
           std::to_string(n_columns) + R"(], "data": [)" +
           std::to_string(reinterpret_cast<std::uintptr_t>(cells_.data())) + ", true]}";
  }

  [[nodiscard]] std::shared_ptr<DMatrix> Matrix(std::size_t n_columns = kColumns) const {
    DMatrixHandle handle = nullptr;
    EXPECT_EQ(XGDMatrixCreateFromMat(cells_.data(), kRows, n_columns, NAN, &handle), 0);
    auto matrix = *static_cast<std::shared_ptr<DMatrix>*>(handle);
    XGDMatrixFree(handle);
    return matrix;
  }

  /// What `predict` writes for each predictor must agree, and ours must have done the rows.
  template <typename Predict>
  void ExpectAsStock(Predict const& predict, double tolerance = 0) {
    xgboost::PredictionCacheEntry actual;
    xgboost::PredictionCacheEntry expected;
    auto const* const counter = GetParam().n_gpus > 0 ? "gpu_rows_predicted" : "rows_predicted";
    auto const before = Counter(counter);
    predict(*ours_, &actual);
    EXPECT_GE(Counter(counter) - before, kRows);
    predict(*stock_, &expected);
    ASSERT_EQ(actual.predictions.Size(), expected.predictions.Size());
    for (std::size_t i = 0; i < actual.predictions.Size(); ++i) {
      ASSERT_NEAR(actual.predictions.HostVector()[i], expected.predictions.HostVector()[i],
                  tolerance);
    }
  }

  void ExpectMarginsAsStock(DMatrix* matrix, int begin, int end, Floats const* weights = nullptr) {
    ExpectAsStock([&](Predictor const& predictor, auto* out) {
      predictor.InitOutPredictions(matrix->Info(), &out->predictions, model_);
      predictor.PredictBatch(matrix, out, model_, begin, end, weights);
    });
  }

  xgboost::Context ctx_;
  xgboost::LearnerModelParam shape_{
      kColumns,
      xgboost::linalg::Vector<float>{{0.5F, -2.0F}, {kOutputs}, xgboost::DeviceOrd::CPU()},
      kOutputs, kOutputs, xgboost::MultiStrategy::kOneOutputPerTree};
  xgboost::gbm::GBTreeModel model_{&shape_, &ctx_};
  std::unique_ptr<Predictor> ours_;
  std::unique_ptr<Predictor> stock_;
  std::mt19937 random_{0};
  Floats cells_ = Floats(kRows * kColumns);
};
INSTANTIATE_TEST_SUITE_P(, ShardPredictor, testing::ValuesIn(Places()));

TEST_P(ShardPredictor, PredictsRangesOfTrees) {
  auto const matrix = Matrix();
  ExpectMarginsAsStock(matrix.get(), 0, 0);
  ExpectMarginsAsStock(matrix.get(), 2, 4);
  ExpectAsStock([&](Predictor const& predictor, auto* out) {
    predictor.InitOutPredictions(matrix->Info(), &out->predictions, model_);
    predictor.PredictBatch(matrix.get(), out, model_, 0, 2);
    predictor.PredictBatch(matrix.get(), out, model_, 2, 6);
  });
}

TEST_P(ShardPredictor, AppliesTheModelsWeightsUnlessGivenOthers) {
  model_.weight_drop = {0.1F, 0.2F, 0.3F, 1, 0, 0.7F};
  Floats const others{0, 0, 3, 4, 5, 6};
  ExpectMarginsAsStock(Matrix().get(), 2, 6);
  ExpectMarginsAsStock(Matrix().get(), 0, 4, &others);
}

TEST_P(ShardPredictor, TakesAbsentColumnsAsMissing) { ExpectMarginsAsStock(Matrix(2).get(), 0, 0); }

TEST_P(ShardPredictor, SeesAModelChangeWithoutABooster) {
  ExpectMarginsAsStock(Matrix().get(), 0, 0);
  (*model_.trees[0])[3].SetLeaf(100);
  ExpectMarginsAsStock(Matrix().get(), 0, 0);
  model_.trees[1]->CollapseToLeaf(1, 9);  // Leaves deleted nodes behind.
  Boost();
  ExpectMarginsAsStock(Matrix().get(), 0, 0);
}

TEST_P(ShardPredictor, PredictsInPlace) {
  auto const proxy = std::make_shared<xgboost::data::DMatrixProxy>();
  proxy->SetArray(Interface(kColumns));
  ExpectAsStock([&](Predictor const& predictor, auto* out) {
    EXPECT_TRUE(predictor.InplacePredict(proxy, model_, 1, out, 2, 0));
  });
  proxy->SetArray(Interface(kColumns - 1));
  xgboost::PredictionCacheEntry out;
  EXPECT_THROW(ours_->InplacePredict(proxy, model_, NAN, &out), std::runtime_error);
  EXPECT_THROW(ours_->InplacePredict(Matrix(), model_, NAN, &out), std::runtime_error);
}

TEST_P(ShardPredictor, GivesLeafIdsThatLeadToItsMargins) {
  auto const matrix = Matrix();
  for (int const end : {0, 3, 100}) {
    ExpectAsStock([&](Predictor const& predictor, auto* out) {
      predictor.PredictLeaf(matrix.get(), &out->predictions, model_, end);
    });
  }
  xgboost::HostDeviceVector<float> leaves;
  ours_->PredictLeaf(matrix.get(), &leaves, model_, 1);
  std::vector<xgboost::HostDeviceVector<int>> ids(1);
  for (auto const leaf : leaves.HostVector()) {
    auto const id = static_cast<int>(leaf);
    ids[0].HostVector().push_back(random_() % 2 == 0 ? id : ~id);  // As for rows left unsampled.
  }
  std::vector<RegTree const*> trees{model_.trees[0].get()};
  xgboost::PredictionCacheEntry walked;
  walked.predictions.Resize(kRows * kOutputs);
  ours_->PredictBatch(matrix.get(), &walked, model_, 0, 1);
  Floats looked_up(kRows * kOutputs);
  ours_->PredictFromLeafIds(xgboost::common::Span{ids}, xgboost::common::Span{trees},
                            xgboost::linalg::MakeTensorView(&ctx_, looked_up, kRows, kOutputs)
                                .Slice(xgboost::linalg::All(), xgboost::linalg::Range(0, 1)));
  EXPECT_EQ(looked_up, walked.predictions.HostVector());
}

TEST_P(ShardPredictor, ExplainsAsStock) {
  auto const matrix = Matrix();
  model_.weight_drop = {0.1F, 0.2F, 0.3F, 1, 0, 0.7F};
  for (bool const approximate : {false, true}) {
    ExpectAsStock(
        [&](Predictor const& predictor, auto* out) {
          predictor.PredictContribution(matrix.get(), &out->predictions, model_, 4, approximate);
        },
        1e-6);
    ExpectAsStock(
        [&](Predictor const& predictor, auto* out) {
          predictor.PredictInteractionContributions(matrix.get(), &out->predictions, model_, 0,
                                                    approximate);
        },
        1e-6);
  }
  xgboost::HostDeviceVector<float> out;
  EXPECT_THROW(ours_->PredictContribution(matrix.get(), &out, model_, 0, false, 1),
               std::runtime_error);
}

TEST(GpuArrayApi, ServesOnlyShardHistBoostersAndNamesWhatARequestLacks) {
  BoosterHandle booster = nullptr;
  ASSERT_EQ(XGBoosterCreate(nullptr, 0, &booster), 0);
  XGBoosterSetParam(booster, "num_feature", "2");
  XGBoosterSetParam(booster, "num_class", "3");
  XGBoosterSetParam(booster, "objective", "multi:softmax");
  auto const width = [&](int output_margin) {
    bst_ulong value = 99;
    EXPECT_EQ(ShardwoodPredictionWidth(booster, output_margin, &value), 0);
    return value;
  };
  auto const expect_refusal = [&](char const* request, char const* words) {
    EXPECT_EQ(ShardwoodPredictFromCudaArray(booster, request), -1);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, XGBGetLastError());
  };
  EXPECT_EQ(width(0), 0);
  expect_refusal("{}", "tree_method=shard_hist");
  XGBoosterSetParam(booster, "tree_method", "shard_hist");
  EXPECT_EQ(width(0), 1);
  EXPECT_EQ(width(1), 3);
  expect_refusal(nullptr, "null pointer");
  expect_refusal(R"({"type": 0})", "the key \"data\"");
  expect_refusal(R"({"type": 0, "data": {"typestr": ">f4"}})", "unsupported dtype >f4");
  expect_refusal(R"({"type": 1, "missing": NaN,
                     "data": {"typestr": "<f4", "shape": [5, 2], "data": [4096, false]},
                     "out": {"typestr": "<f4", "shape": [5], "data": [8192, false]}})",
                 "5 x 3 values");
  XGBoosterFree(booster);
}

}  // namespace

#include "shardwood/c_api.h"

#include <gtest/gtest.h>
#include <xgboost/linalg.h>

#include <cmath>
#include <string>
#include <vector>

#include "shardwood/objective.h"
#include "support.h"

TEST(CApi, ANullPointerIsAnErrorWithAMessage) {
  ASSERT_EQ(ShardwoodStats(nullptr), -1);
  EXPECT_NE(std::string{XGBGetLastError()}.find("null pointer"), std::string::npos);
}

TEST(CApi, ANewLabelTakesEffectWithoutANotice) {
  std::vector<float> const values{0, 1};
  DMatrixHandle matrix = nullptr;
  ASSERT_EQ(XGDMatrixCreateFromMat(values.data(), 2, 1, NAN, &matrix), 0);
  BoosterHandle booster = nullptr;
  ASSERT_EQ(XGBoosterCreate(&matrix, 1, &booster), 0);
  XGBoosterSetParam(booster, "tree_method", "shard_hist");
  XGBoosterSetParam(booster, "n_gpus", "0");
  XGBoosterSetParam(booster, "eta", "0");
  XGBoosterSetParam(booster, "base_score", "0");
  for (int round = 0; round < 3; ++round) {
    std::vector const labels(2, static_cast<float>(round));
    auto const array = xgboost::linalg::Make1dInterface(labels.data(), labels.size());
    ASSERT_EQ(XGDMatrixSetInfoFromInterface(matrix, "label", array.c_str()), 0);
    ASSERT_EQ(ShardwoodUpdateOneIter(booster, round, matrix), 0);
    char const* name = "train";
    char const* text = nullptr;
    ASSERT_EQ(ShardwoodEvalOneIter(booster, round, &matrix, &name, 1, &text), 0);
    EXPECT_NE(std::string{text}.find("rmse:" + std::to_string(round) + ".0"), std::string::npos);
  }
  XGBoosterFree(booster);
  XGDMatrixFree(matrix);
}

TEST(CApi, GradientsMustFitAMatrixWithoutRowsUnderTheAccelerator) {
  std::vector<float> const values{0, 1};
  DMatrixHandle matrix = nullptr;
  ASSERT_EQ(XGDMatrixCreateFromMat(values.data(), 0, 1, NAN, &matrix), 0);
  BoosterHandle booster = nullptr;
  ASSERT_EQ(XGBoosterCreate(&matrix, 1, &booster), 0);
  auto const train = [&](std::size_t n_rows) {
    auto const array = xgboost::linalg::Make1dInterface(values.data(), n_rows);
    auto const request = R"({"grad": )" + array + R"(, "hess": )" + array + "}";
    return ShardwoodTrainOneIter(booster, matrix, 0, request.c_str());
  };
  ASSERT_EQ(ShardwoodSetAccelerator(1), 0);
  XGBoosterSetParam(booster, "device", "cpu");
  EXPECT_EQ(train(2), -1);
  EXPECT_NE(std::string{XGBGetLastError()}.find("for 2 rows, but the matrix has 0"),
            std::string::npos);
  EXPECT_EQ(train(0), 0) << XGBGetLastError();
  ShardwoodSetAccelerator(0);
  XGBoosterFree(booster);
  XGDMatrixFree(matrix);
}

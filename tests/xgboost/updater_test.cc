#include <gtest/gtest.h>
#include <xgboost/c_api.h>
#include <xgboost/context.h>
#include <xgboost/json.h>
#include <xgboost/task.h>
#include <xgboost/tree_updater.h>

#include <cmath>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "shardwood/c_api.h"
#include "src/tree/param.h"

namespace {

constexpr std::size_t kRows = 200;
constexpr std::size_t kColumns = 3;

struct Grown {
  xgboost::Json tree{xgboost::Object{}};
  std::vector<xgboost::bst_node_t> positions;
};

/// Grows one tree through XGBoost's own interface. Few values and dyadic gradients make every
/// updater's cuts and sums exact, so their trees must be equal to the bit.
Grown Grow(std::string const& name, xgboost::Args const& args, xgboost::bst_target_t n_targets) {
  std::mt19937 random{0};
  std::vector<float> values(kRows * kColumns);
  for (auto& value : values) value = random() % 10 == 0 ? NAN : static_cast<float>(random() % 12);
  DMatrixHandle handle = nullptr;
  EXPECT_EQ(XGDMatrixCreateFromMat(values.data(), kRows, kColumns, NAN, &handle), 0);
  auto const matrix = *static_cast<std::shared_ptr<xgboost::DMatrix>*>(handle);
  XGDMatrixFree(handle);

  xgboost::GradientContainer gradients;
  gradients.gpair.Reshape(kRows, n_targets);
  for (auto& pair : gradients.gpair.Data()->HostVector()) {
    pair = {static_cast<float>(random() % 1024) / 256 - 2,
            static_cast<float>(1 + random() % 4) / 2};
  }
  xgboost::Context ctx;
  ctx.Init({});
  xgboost::ObjInfo const task{xgboost::ObjInfo::kRegression};
  std::unique_ptr<xgboost::TreeUpdater> const updater{
      xgboost::TreeUpdater::Create(name, &ctx, &task)};
  EXPECT_EQ(updater->Name(), name);
  updater->Configure(args);
  xgboost::tree::TrainParam param;
  param.UpdateAllowUnknown(args);
  xgboost::RegTree tree{n_targets, kColumns};
  std::vector<xgboost::HostDeviceVector<xgboost::bst_node_t>> positions(1);
  updater->Update(&param, &gradients, matrix.get(), positions, {&tree});

  Grown grown{.positions = positions[0].HostVector()};
  tree.SaveModel(&grown.tree);
  return grown;
}

void ExpectStocksTree(xgboost::Args const& args, xgboost::bst_target_t n_targets = 1) {
  auto const expected = Grow("grow_quantile_histmaker", args, n_targets);
  int n_gpus = 0;
  ASSERT_EQ(ShardwoodVisibleGpus(&n_gpus), 0);
  for (int gpus = 0; gpus <= std::min(n_gpus, 1); ++gpus) {
    for (int const n_shards : {1, 2, 3, 7}) {
      auto placed = args;
      placed.emplace_back("n_gpus", std::to_string(gpus));
      placed.emplace_back("n_shards", std::to_string(n_shards));
      auto const actual = Grow("grow_shard_hist", placed, n_targets);
      EXPECT_EQ(actual.positions, expected.positions);
      for (auto const* field : {"left_children", "split_indices", "split_conditions",
                                "default_left", "loss_changes", "sum_hessian", "base_weights"}) {
        EXPECT_EQ(xgboost::Json::Dump(actual.tree[field]),
                  xgboost::Json::Dump(expected.tree[field]))
            << field;
      }
    }
  }
}

TEST(Updater, GrowsStocksDepthwiseTree) { ExpectStocksTree({{"max_depth", "4"}}); }

TEST(Updater, GrowsStocksLossguideTree) {
  ExpectStocksTree({{"grow_policy", "lossguide"}, {"max_depth", "0"}, {"max_leaves", "13"}});
}

TEST(Updater, RegularisesAsStockDoes) {
  ExpectStocksTree({{"lambda", "3"},
                    {"alpha", "0.5"},
                    {"max_delta_step", "0.4"},
                    {"gamma", "1"},
                    {"min_child_weight", "5"}});
}

TEST(Updater, ConstrainsAsStockDoes) {
  ExpectStocksTree(
      {{"monotone_constraints", "(1,-1)"}, {"interaction_constraints", "[[0,1],[2]]"}});
}

TEST(Updater, WritesStocksStatisticsIntoARootThatNeverSplits) {
  ExpectStocksTree({{"gamma", "1e9"}});
}

TEST(Updater, GrowsStocksVectorTree) { ExpectStocksTree({{"max_depth", "3"}}, 3); }

}  // namespace

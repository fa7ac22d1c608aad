// The short way for a few resident rows, against a plain walk of the trees and the general link.
#include "predict/few_rows.h"
#include "predict_support.h"
#include "runtime/error.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

constexpr float kStart = 0.3F;

class FewRows : public OnEachPlacement {
 protected:
  void SetUp() override {
    if (GetParam().n_shards != 1) GTEST_SKIP() << "The short way uses one device.";
  }

  static Stream& Owner() { return Lay(1)->Devices().At(0); }

  /// Doubles mark a missing value with -999.
  template <typename Cell>
  static std::vector<float> Predict(RandomForest const& forest, std::vector<float> const& rows,
                                    Link link = Link::kIdentity, float start = kStart) {
    constexpr float kMark = std::is_same_v<Cell, double> ? -999 : kMissing;
    std::vector<Cell> marked(rows.size());
    std::ranges::transform(rows, marked.begin(), [](float x) { return IsNan(x) ? kMark : x; });
    auto const& recipe = forest.recipe;
    auto const n_rows = rows.size() / recipe.n_features;
    Buffer<Cell> const cells{Owner(), std::span<Cell const>{marked}};
    Buffer<float> const out{Owner(), n_rows * PredictionWidth(link, recipe.n_outputs)};
    Owner().Synchronize();
    predict::ResidentCall const call{
        .owner = &Owner().GetDevice(),
        .rows = Table{"The data", {DenseBlock(cells.Address(), n_rows, recipe.n_features)}, kMark},
        .base_scores = std::vector(recipe.n_outputs, start),
        .link = link,
        .out = out.Address()};
    EXPECT_TRUE(PredictFewRows(Context(), forest.model, forest.range, GetParam(), call));
    return out.ToHost();
  }

  static void ExpectPlainMargins(RandomForest& forest, std::size_t n_rows, float start = kStart) {
    auto const rows = forest.Rows(n_rows);
    auto const expected =
        forest.Margins(rows, std::vector(n_rows * forest.recipe.n_outputs, start));
    EXPECT_TRUE(SameBits(Predict<float>(forest, rows, Link::kIdentity, start), expected));
    EXPECT_TRUE(SameBits(Predict<double>(forest, rows, Link::kIdentity, start), expected));
  }
};
SHARDWOOD_TEST_ON_EACH_PLACEMENT(FewRows);

TEST_P(FewRows, EachKindOfForestGivesTheBitsOfAPlainWalk) {
  unsigned seed = 0;
  for (auto const& recipe : std::vector<ForestRecipe>{
           {.n_trees = 0},
           {.n_trees = 3},
           {.n_trees = 41, .depth = 12, .stop = 0.3},
           {.vectors = true},
           {.n_outputs = 3, .n_trees = 43, .categories = true, .weights = true},
           {.n_outputs = 3, .vectors = true, .weights = true},
           {.n_outputs = 50, .n_trees = 45},
           {.n_features = 5000, .n_outputs = 2, .n_trees = 9, .categories = true}}) {
    SCOPED_TRACE(++seed);
    RandomForest forest{recipe, seed};
    for (std::size_t const n_rows : {1, 37, 401}) ExpectPlainMargins(forest, n_rows);
  }
}

TEST_P(FewRows, TreesBeyondSharedMemoryAreTakenInPasses) {
  // A block with one row has room for 3,385 leaves, so a second pass gets from 1 to 4 trees.
  RandomForest wide{{.n_features = 5002, .n_trees = 3385, .depth = 1}, 1};
  for (int tree = 0; tree < 4; ++tree) {
    wide.Grow();
    ExpectPlainMargins(wide, 2);
  }
  RandomForest narrow{{.n_outputs = 2, .n_trees = 801, .depth = 2}, 2};
  ExpectPlainMargins(narrow, 4300);
}

TEST_P(FewRows, EachLinkGivesTheBitsOfTransform) {
  RandomForest forest{{.n_outputs = 3}, 3};
  auto const rows = forest.Rows(37);
  auto const margins = forest.Margins(rows, std::vector(3 * 37, kStart));
  auto& cpu = Context().On(Device::Cpu());
  using enum Link;
  for (auto const link : {kSigmoid, kExp, kStep, kSoftmax, kArgMax, kSorted, kExpectiles, kExpm1}) {
    std::vector<float> expected(37 * PredictionWidth(link, 3));
    {
      StreamScope const scope{cpu};
      Transform(cpu, link, margins.data(), 37, 3, expected.data());
    }
    EXPECT_TRUE(SameBits(Predict<float>(forest, rows, link), expected));
  }
}

TEST_P(FewRows, WhatIsKeptBetweenCallsFollowsTheModel) {
  RandomForest forest{{.weights = true}, 4};
  ExpectPlainMargins(forest, 5);
  ExpectPlainMargins(forest, 5, 7);
  forest.range.weights[7] = 0;
  ExpectPlainMargins(forest, 5, 7);
  auto const before = forest.range;
  for (int tree = 0; tree < 100; ++tree) forest.Grow();
  auto const after = std::exchange(forest.range, before);  // The nodes have moved.
  ExpectPlainMargins(forest, 5, 7);
  forest.range = after;
  ExpectPlainMargins(forest, 5, 7);
  forest.range = {5, 5};
  for (float const zero : {0.0F, -0.0F}) ExpectPlainMargins(forest, 5, zero);
}

TEST_P(FewRows, ASecondCallOnlyLaunchesAndOtherCallsAreLeftAlone) {
  RandomForest forest{{}, 5};
  auto const cells = Buffer<float>::Zeros(Owner(), 12);
  Buffer<float> const out{Owner(), 2};
  Owner().Synchronize();
  predict::ResidentCall const plain{.owner = &Owner().GetDevice(),
                                    .rows = Table{"The data", {DenseBlock(cells.Address(), 2, 6)}},
                                    .base_scores = {0},
                                    .out = out.Address()};
  auto const takes = [&](predict::ResidentCall const& call, Placement const& placement) {
    return PredictFewRows(Context(), forest.model, forest.range, placement, call);
  };
  EXPECT_TRUE(takes(plain, GetParam()));
  {
    // Each allocation, copy and launch counts this down. A GPU also borrows pinned memory.
    Switched const countdown{Switch::kFailAfter, 100};
    EXPECT_TRUE(takes(plain, {}));
    EXPECT_EQ(GetSwitch(Switch::kFailAfter), Owner().IsGpu() ? 98 : 99);
  }

  std::vector others(7, plain);
  others[0].base_margins = plain.rows;
  others[1].rows.blocks[0].first.stride *= 2;
  others[2].rows.blocks[0].first.type = ValueType::kInt32;
  others[3].rows.blocks[0].cuda_stream = 2;
  others[4].rows.recoding.codes = {1};
  others[5].rows = Table{"The data", {DenseBlock(cells.Address(), 1'000'000, 6)}};
  others[6].rows = Table{"The data", {DenseBlock(cells.Address(), 2, 5)}};
  for (auto const& call : others) EXPECT_FALSE(takes(call, GetParam()));
  if (!Owner().IsGpu()) return;
  for (int const n_gpus : {0, 2}) EXPECT_FALSE(takes(plain, {.n_gpus = n_gpus}));
}

}  // namespace
}  // namespace shardwood::test

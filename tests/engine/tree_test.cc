// Tree growth on every placement and code path: the same tree, and the right one.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "runtime/stats.h"
#include "tree/histogram/histogram.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

constexpr std::size_t kRows = 700;
constexpr auto kNever = Tuning::Choice::kNever;
constexpr auto kWherePossible = Tuning::Choice::kWherePossible;

class TreeTest : public OnEachPlacement {
 protected:
  /// The tree equals the reference on every code path, and its leaves hold the rows they claim.
  static Tree Check(Bench& bench, TreeParams const& params, int max_bin = 256) {
    auto expected = bench.Grow(kOneCpuShard, params, max_bin);
    auto const leaves = bench.Leaves();
    auto const margins = bench.Margins();
    EXPECT_GT(expected.splits.size(), 0);
    auto const compare = [&](Placement const& placement) {
      auto const actual = bench.Grow(placement, params, max_bin);
      EXPECT_EQ(AllOf(actual), AllOf(expected));
      EXPECT_EQ(bench.Leaves(), leaves);
      EXPECT_EQ(bench.Margins(), margins);
    };
    {
      Configured const tuned{{.tuning = {.device_planning = kWherePossible,
                                         .whole_level_bytes = 1,
                                         .scatter_bytes = 1,
                                         .overlap_bytes = 1,
                                         .head_start_values = 500}}};
      compare(GetParam());
    }
    Configured const few_slots{{.tuning = {.histogram_bytes = 1}}};
    Switched const spills{Switch::kCpuSpills, 1};
    auto spilled = GetParam();
    spilled.max_gpu_memory = 1;
    compare(spilled);
    // With a budget, the device cannot keep copies of all pages.
    Configured const two_pages{{.gpu_bytes = 1, .tuning = {.histogram_bytes = 1}}};
    compare(spilled);
    return expected;
  }

  static TreeParams Depth(int depth) { return {.split = {.max_depth = depth}}; }

  /// The features on the path to each node.
  static std::vector<std::set<std::uint32_t>> Paths(Tree const& tree) {
    std::vector<std::set<std::uint32_t>> paths(1);
    for (auto const& split : tree.splits) {
      auto path = paths[split.node];
      path.insert(split.feature);
      paths.insert(paths.end(), 2, path);
    }
    return paths;
  }
};

TEST_P(TreeTest, LeavesHoldTheSumsOfTheirRowsInEveryFormat) {
  for (auto const& [n_columns, density, max_bin] :
       {std::tuple{5, 1.0F, 256}, {35, 0.8F, 256}, {3, 0.8F, 600}, {60, 0.05F, 16}}) {
    Bench bench{RandomTable(kRows, n_columns, density), RandomGradients(kRows)};
    auto const tree = Check(bench, Depth(3), max_bin);
    std::map<int, RealGradientSum> sums;
    auto const leaves = bench.Leaves();
    for (std::size_t row = 0; row < kRows; ++row) {
      sums[leaves[row]].grad += bench.Plane(0)[row].grad;
      sums[leaves[row]].hess += bench.Plane(0)[row].hess;
    }
    EXPECT_EQ(sums.size(), tree.splits.size() + 1);
    for (auto const& [leaf, sum] : sums) {
      EXPECT_NEAR(tree.covers[leaf], sum.hess, 1e-4);
      EXPECT_NEAR(tree.values[leaf], -0.3 * sum.grad / (sum.hess + 1), 1e-5);
    }
  }
}

TEST_P(TreeTest, OccupancyBitmapsGiveTheSameTrees) {
  // Without hessians, the rows of a bin may cancel at a node but not at its children.
  auto cancelling = RandomGradients(kRows);
  for (std::size_t row = 0; row < kRows; ++row) {
    cancelling[0][row] = {cancelling[0][row].grad > 0 ? 1.0F : -1.0F, row % 4 == 0 ? 1.0F : 0.0F};
  }
  auto constrained = Depth(5);
  constrained.split.colsample_bynode = 0.5F;
  constrained.constraints.monotone = {1, -1, 1, -1, 1, -1, 1, -1};
  auto lossguide = Depth(0);
  lossguide.lossguide = true;
  lossguide.max_leaves = 30;
  for (auto const& gradients : {RandomGradients(kRows), cancelling}) {
    Bench bench{RandomTable(kRows, 30, 0.1F), gradients};
    for (auto const& [params, max_bin] :
         {std::pair{Depth(6), 20}, {lossguide, 20}, {constrained, 256}}) {
      auto const expected = AllOf(bench.Grow(kOneCpuShard, params, max_bin));
      auto const before = GetStat(Stat::kMarkedTrees);
      auto other = params;
      other.subsample = 0.7F;
      for (auto const& [planning, bytes] :
           {std::pair{kNever, 0UL}, {kWherePossible, 0}, {kNever, 90'000}, {kNever, 1}}) {
        Configured const tuned{{.tuning = {.histogram_bytes = bytes,
                                           .device_planning = planning,
                                           .occupancy_bitmaps = kWherePossible}}};
        bench.Grow(GetParam(), other, max_bin);  // Leaves other sums behind in the slots.
        EXPECT_EQ(AllOf(bench.Grow(GetParam(), params, max_bin)), expected);
      }
      EXPECT_EQ(GetStat(Stat::kMarkedTrees) - before, GetParam().n_shards == 1 ? 8 : 0);
    }
  }
}

TEST_P(TreeTest, TwoByteCodesFitTablesOfEveryWidth) {
  constexpr std::size_t kMany = 9000;
  using Starts = std::vector<std::uint32_t>;
  for (auto const& [n_columns, max_bin, starts] : {std::tuple{20, 300, Starts{0, 20}},
                                                   {37, 450, {0, 16, 32, 37}},
                                                   {11, 1500, {0, 5, 10, 11}},
                                                   {3, 8192, {0, 1, 2, 3}},
                                                   {2, 9000, {0, 1, 2}}}) {
    Bench bench{RandomTable(kMany, n_columns, 0.98F), RandomGradients(kMany)};
    Check(bench, Depth(2), max_bin);
    EXPECT_EQ(TableStarts(bench.BinCuts(max_bin)), starts);
  }
}

TEST_P(TreeTest, AWideCategorySharesATableWithTheFeaturesBeforeIt) {
  constexpr std::size_t kMany = 3000;
  // Most codes of column 9 lie beyond its table. With the second width, every two-byte code is
  // used.
  for (std::size_t const n_levels : {20'000, 65'536}) {
    std::vector<std::uint8_t> categorical(12);
    categorical[9] = 1;
    auto const value = [&](std::size_t row, std::uint32_t column) {
      if (column != 9) return static_cast<float>(row * (column + 3) % 17);
      if (n_levels < 65'536 && row % 10 == 9) return kMissing;
      auto const step = n_levels / 500;
      return static_cast<float>(n_levels - 1 - row % 500 * step);
    };
    Bench bench{{kMany, categorical, value}, RandomGradients(kMany)};
    EXPECT_EQ(Check(bench, Depth(2)).splits.at(0).feature, 9);
    EXPECT_EQ(TableStarts(bench.BinCuts(256)), (std::vector<std::uint32_t>{0, 10, 12}));
  }
}

TEST_P(TreeTest, APartitionSetsApartTheOutermostCategoriesOfEitherEnd) {
  constexpr std::uint32_t kApart = 63;
  for (std::uint32_t const levels : {200, 383, 384, 3000}) {
    // Rising and falling weights are the orders in which the most categories seem to belong.
    for (std::uint32_t const step : {1U, levels - 1, 7U}) {
      for (float const sign : {1.0F, -1.0F}) {
        auto const place = [&](std::size_t row) { return row * step % levels; };
        std::vector<GradientPair> plane;
        for (std::size_t row = 0; row < levels; ++row) {
          auto const is_apart = place(row) >= levels - kApart;
          plane.push_back(
              {sign * static_cast<float>(place(row) + (is_apart ? 20 * levels : 0)), 1});
        }
        auto const code = [](std::size_t row, std::uint32_t) { return static_cast<float>(row); };
        Bench bench{{levels, {1}, code}, {plane}};
        auto const right = bench.Grow(GetParam(), Depth(1)).splits.at(0).categories;
        for (std::uint32_t row = 0; row < RoundUp(levels, 32); ++row) {
          // The lower weights, which are the higher gradients, go right.
          bool const expected = row < levels && (place(row) >= levels - kApart) == (sign > 0);
          ASSERT_EQ((right.at(row / 32) & CategoryBit(row)) != 0, expected)
              << levels << " " << step;
        }
      }
    }
  }
}

TEST_P(TreeTest, CategoriesAreSortedWhateverTheirNumber) {
  for (int const levels : {5, 511, 513, 1024, 2500}) {
    auto const n_rows = static_cast<std::size_t>(levels);
    auto plane = RandomGradients(n_rows)[0];
    for (auto& pair : plane) pair.hess = 1;
    Bench bench{
        {n_rows, {1}, [](std::size_t row, std::uint32_t) { return static_cast<float>(row); }},
        {plane}};
    auto params = Depth(1);
    params.split.max_cat_threshold = levels;
    auto const right = Check(bench, params).splits.at(0).categories;
    float least_right = kInfinity;
    float most_left = -kInfinity;
    for (std::uint32_t row = 0; row < n_rows; ++row) {
      if ((right[row / 32] & CategoryBit(row)) != 0) {
        least_right = std::min(least_right, plane[row].grad);
      } else {
        most_left = std::max(most_left, plane[row].grad);
      }
    }
    EXPECT_LT(most_left, least_right) << levels;
  }
}

TEST_P(TreeTest, HeavyTailsTakeTheWideWidthAndChildrenAddUp) {
  Bench bench{RandomTable(kRows, 4), RandomGradients(kRows, 1, 6)};
  auto const before = GetStat(Stat::kWideTrees);
  auto const tree = Check(bench, Depth(3));
  EXPECT_EQ(GetStat(Stat::kWideTrees) - before, 4);
  for (std::size_t i = 0; i < tree.splits.size(); ++i) {
    EXPECT_DOUBLE_EQ(tree.covers[tree.splits[i].node],
                     tree.covers[2 * i + 1] + tree.covers[2 * i + 2]);
  }
}

TEST_P(TreeTest, ManyRowsInOneBinCarryPastThirtyTwoBits) {
  constexpr std::size_t kMany = 20'000;
  std::vector<GradientPair> plane;
  while (plane.size() < kMany) plane.push_back({plane.size() % 2 == 0 ? -1.75F : 1.75F, 1.75F});
  for (std::uint32_t const n_columns : {1, 2}) {
    // The second column tells nothing, but makes the codes two bytes wide.
    auto const value = [](std::size_t row, std::uint32_t column) {
      return static_cast<float>(column == 0 ? row % 2 : row / 2 % 500);
    };
    Bench bench{{kMany, std::vector<std::uint8_t>(n_columns), value}, {plane}};
    auto const tree = Check(bench, Depth(1), 500);
    EXPECT_EQ(tree.covers, (std::vector{35000.0, 17500.0, 17500.0}));
    EXPECT_EQ(tree.weights[1], static_cast<float>(17500.0 / 17501));
    EXPECT_EQ(tree.weights[2], -tree.weights[1]);
  }
}

TEST_P(TreeTest, SumsAroundTheEndOfThirtyTwoBitsStayExact) {
  // Each value takes 2^22 units, so a cell of the GPU's tables wraps after about 512 of them.
  for (std::size_t n_rows = 1016; n_rows <= 1032; n_rows += 2) {
    auto const value = [](std::size_t row, std::uint32_t) { return static_cast<float>(row % 2); };
    auto const largest = std::nextafter(2.0F, 0.0F);
    std::vector<GradientPair> plane;
    while (plane.size() < n_rows) plane.push_back({plane.size() % 2 ? largest : -largest, largest});
    Bench bench{{n_rows, {0}, value}, {plane}};
    EXPECT_EQ(Check(bench, Depth(1)).covers[1], static_cast<double>(n_rows));
  }
}

TEST_P(TreeTest, WideValuesOfEverySizeStayExactBesideMissingOnes) {
  // One value sets the scale. The others end just below each power of two, and so also just below
  // the end of each digit.
  std::vector<GradientPair> plane{{1, 1}};
  while (plane.size() < kRows) {
    auto const value = std::ldexp(0.9999F, -static_cast<int>(plane.size() % 47));
    plane.push_back({plane.size() % 2 == 0 ? value : -value, value});
  }
  for (int const levels : {0, 500}) {
    Bench bench{RandomTable(kRows, 5, 0.7F, levels), {plane}};
    auto const before = GetStat(Stat::kWideTrees);
    Check(bench, {.split = {.min_child_weight = 0, .max_depth = 3}});
    EXPECT_EQ(GetStat(Stat::kWideTrees) - before, 4);
  }
}

TEST_P(TreeTest, TheLastLevelInPartsTakesFewerHistograms) {
  if (GetParam().n_shards > 1) GTEST_SKIP() << "Only a single device builds it in parts.";
  auto const bytes_taken = [&](std::size_t whole_level_bytes) {
    Configured const tuned{
        {.tuning = {.device_planning = kWherePossible, .whole_level_bytes = whole_level_bytes}}};
    Bench bench{RandomTable(kRows, 4), RandomGradients(kRows)};
    auto const before = GetStat(Stat::kBytesHeld);
    bench.Grow(GetParam(), Depth(6));
    return GetStat(Stat::kBytesHeld) - before;
  };
  constexpr std::int64_t kSlotBytes = (4 * 256 + 1) * sizeof(GradientSum);
  auto const whole = bytes_taken(SIZE_MAX);  // 32 slots, of which the last level has 16.
  EXPECT_EQ(whole - bytes_taken(28 * kSlotBytes), 8 * kSlotBytes);
  EXPECT_EQ(whole - bytes_taken(1), 14 * kSlotBytes);
}

TEST_P(TreeTest, TheDevicesPlanATreeThatFitsOnlyInParts) {
  if (GetParam().n_shards > 1) GTEST_SKIP() << "Only a single device builds it in parts.";
  Bench bench{RandomTable(kRows, 4), RandomGradients(kRows)};
  auto params = Depth(6);
  auto const expected = bench.Grow(kOneCpuShard, params);
  Configured const tuned{{.tuning = {.device_planning = kWherePossible}}};
  auto const steps_with = [&](std::size_t n_slots) {
    params.max_stored_histograms = n_slots;
    auto const before = GetStat(Stat::kGrowthSteps);
    EXPECT_EQ(AllOf(bench.Grow(GetParam(), params)), AllOf(expected));
    return GetStat(Stat::kGrowthSteps) - before;
  };
  EXPECT_EQ(steps_with(16 + 2), 6);  // The whole last level would take 16 slots, and not 2.
  EXPECT_GT(steps_with(16 + 1), 6);
}

TEST_P(TreeTest, LongRowListsAreReadInLaps) {
  if (GetParam().n_gpus != 1) GTEST_SKIP() << "It takes a GPU with one large shard.";
  constexpr std::size_t kMany = 6'500'000;
  auto const table = RandomTable(kMany, 2);
  for (float const spread : {0, 6}) {
    Bench bench{table, RandomGradients(kMany, 1, spread)};
    EXPECT_EQ(AllOf(bench.Grow(GetParam(), Depth(7))), AllOf(bench.Grow(kOneCpuShard, Depth(7))));
  }
}

TEST_P(TreeTest, ALeafLimitKeepsTheFirstSplitsOfTheUnlimitedOrder) {
  for (bool const lossguide : {false, true}) {
    Bench bench{RandomTable(kRows, 4), RandomGradients(kRows)};
    auto params = Depth(0);
    params.lossguide = lossguide;
    auto all = std::get<0>(AllOf(bench.Grow(GetParam(), params)));
    params.max_leaves = 9;
    ASSERT_GT(all.size(), 100);
    all.resize(8);
    EXPECT_EQ(std::get<0>(AllOf(Check(bench, params))), all);
  }
}

TEST_P(TreeTest, GammaAndMinChildWeightStopSplits) {
  Bench bench{RandomTable(kRows, 4), RandomGradients(kRows)};
  auto params = Depth(1);
  params.split.gamma = bench.Grow(GetParam(), params).splits.at(0).gain;
  EXPECT_EQ(bench.Grow(GetParam(), params).splits.size(), 1);
  params.split.gamma = std::nextafter(params.split.gamma, 1e9F);
  EXPECT_EQ(bench.Grow(GetParam(), params).splits.size(), 0);
  params = Depth(4);
  params.split.min_child_weight = 100;
  auto const covers = Check(bench, params).covers;
  EXPECT_GE(*std::min_element(covers.begin(), covers.end()), 100);
}

TEST_P(TreeTest, MissingValuesGoWhereTheyBelong) {
  for (float const like : {0.0F, 1.0F}) {
    std::vector<GradientPair> plane(90);
    for (int row = 0; row < 90; ++row)
      plane[row] = {row % 3 == 2 ? like : static_cast<float>(row % 3), 1};
    Bench bench{{90,
                 {0},
                 [](std::size_t row, std::uint32_t) {
                   return row % 3 == 2 ? kMissing : static_cast<float>(row % 3);
                 }},
                {plane}};
    auto const split = Check(bench, Depth(1)).splits.at(0);
    EXPECT_EQ(split.threshold, 1);
    EXPECT_EQ(split.default_left, like == 0);
  }
}

TEST_P(TreeTest, APartitionSendsTheLowWeightsRight) {
  std::vector<GradientPair> plane(400);
  for (int row = 0; row < 400; ++row) plane[row] = {row % 2 == 0 ? 1.0F : -1.0F, 1};
  Bench bench{
      {400, {1}, [](std::size_t row, std::uint32_t) { return static_cast<float>(row % 40); }},
      {plane}};
  EXPECT_EQ(Check(bench, Depth(1)).splits.at(0).categories,
            (std::vector<std::uint32_t>{0xAAAAAAAA, 0xAA000000}));
}

TEST_P(TreeTest, VectorLeavesRefittedOnTheSameGradientsStayTheSame) {
  Bench bench{RandomTable(kRows, 4, 0.9F, 50), RandomGradients(kRows, 3)};
  auto params = Depth(3);
  params.split.vector_leaves = true;
  Check(bench, params);
  auto const margins = bench.Margins();
  bench.refit = true;
  Check(bench, params);
  EXPECT_EQ(bench.Margins(), margins);
}

TEST_P(TreeTest, TheOtherRulesGiveOneTreeOnEveryPath) {
  for (std::size_t const n_targets : {1, 3}) {
    Bench bench{RandomTable(kRows, 4, 0.9F, 50), RandomGradients(kRows, n_targets)};
    auto params = Depth(4);
    params.split.vector_leaves = n_targets > 1;
    params.split.rules = kAllRules;
    Check(bench, params);
    params.constraints.monotone = {1, 0, 0, -1};
    Check(bench, params);
  }
}

TEST_P(TreeTest, ARelativeLeastGainSplitsGradientsOfAnySize) {
  auto tiny = RandomGradients(kRows);
  for (auto& pair : tiny[0]) pair.grad *= 0x1p-30F;
  Bench usual_bench{RandomTable(kRows, 4), RandomGradients(kRows)};
  Bench tiny_bench{RandomTable(kRows, 4), tiny};
  auto params = Depth(3);
  EXPECT_TRUE(tiny_bench.Grow(GetParam(), params).splits.empty());
  params.split.rules.relative_least_gain = true;
  Check(tiny_bench, params);
  Check(usual_bench, params);
  EXPECT_EQ(tiny_bench.Leaves(), usual_bench.Leaves());
}

TEST_P(TreeTest, DoubleScoresSeeASmallGainBesideALargeScore) {
  std::vector<GradientPair> plane(256);
  for (int row = 0; row < 256; ++row) plane[row] = {row % 2 == 0 ? 65'537.0F : 65'535.0F, 1};
  Bench bench{
      {256, {0}, [](std::size_t row, std::uint32_t) { return static_cast<float>(row % 2); }},
      {plane}};
  auto params = Depth(1);
  params.split.lambda = 0;
  EXPECT_TRUE(bench.Grow(GetParam(), params).splits.empty());
  params.split.rules.double_scores = true;
  EXPECT_EQ(Check(bench, params).splits.at(0).gain, 256);
}

TEST_P(TreeTest, UnregularisedOrderSortsCategoriesByTheirMeans) {
  // By -G/H the order is 0, 1, 2, 3. `lambda` shrinks the light category 0 to second place.
  Bench bench{{4, {1}, [](std::size_t row, std::uint32_t) { return static_cast<float>(row); }},
              {{{3, 1}, {200, 100}, {-100, 100}, {-101, 100}}}};
  auto params = Depth(1);
  params.split.lambda = 10;
  params.split.max_cat_threshold = 2;  // Only the first or the last category may be split off.
  EXPECT_EQ(Check(bench, params).splits.at(0).categories.at(0), CategoryBit(1));
  params.split.rules.unregularised_category_order = true;
  EXPECT_EQ(Check(bench, params).splits.at(0).categories.at(0),
            CategoryBit(0) | CategoryBit(1) | CategoryBit(2));
}

TEST_P(TreeTest, VectorLeavesWithOneTargetMayFollowTheScalarRules) {
  // The node's weight is negative, which reverses the order of the categories for vector leaves.
  auto gradients = RandomGradients(kRows);
  for (auto& pair : gradients[0]) pair.grad += 0.2F;
  Bench bench{RandomTable(kRows, 3, 1, 50), gradients};
  auto params = Depth(2);
  params.split.rules = kAllRules;
  auto const scalar = AllOf(bench.Grow(GetParam(), params));
  params.split.vector_leaves = true;
  EXPECT_EQ(AllOf(Check(bench, params)), scalar);
  params.split.rules.one_target_is_scalar = false;
  EXPECT_NE(AllOf(Check(bench, params)), scalar);
}

TEST_P(TreeTest, ConstraintsHoldAtEverySplit) {
  Bench bench{RandomTable(kRows, 4), RandomGradients(kRows)};
  auto params = Depth(4);
  params.constraints = {
      .monotone = {1, -1, 1, -1}, .limits_interactions = true, .interactions = {{0, 1}, {2, 3}}};
  auto const tree = Check(bench, params);
  for (std::size_t i = 0; i < tree.splits.size(); ++i) {
    auto const rise = tree.weights[2 * i + 2] - tree.weights[2 * i + 1];
    EXPECT_GE(rise * static_cast<float>(params.constraints.monotone[tree.splits[i].feature]), 0);
  }
  for (auto const& path : Paths(tree)) {
    EXPECT_TRUE(path.empty() || *path.begin() / 2 == *path.rbegin() / 2);
  }
}

TEST_P(TreeTest, ColumnSamplingKeepsItsShareOfTheWeightedFeatures) {
  Bench bench{RandomTable(kRows, 8), RandomGradients(kRows)};
  auto params = Depth(4);
  params.split.colsample_bytree = 0.25F;
  params.split.colsample_bynode = 0.5F;
  params.constraints.feature_weights = {0, 0, 0, 1, 0, 0, 1, 0};
  std::set<std::uint32_t> used;
  for (auto const& split : Check(bench, params).splits) used.insert(split.feature);
  EXPECT_EQ(used, (std::set<std::uint32_t>{3, 6}));
}

TEST_P(TreeTest, RowSamplingKeepsTheExpectedMass) {
  std::vector<GradientPair> plane = RandomGradients(kRows)[0];
  for (auto& pair : plane) pair.hess = 1;
  Bench bench{RandomTable(kRows, 3), {plane}};
  auto params = Depth(2);
  params.subsample = 0.5F;
  EXPECT_NEAR(Check(bench, params).covers[0], 350, 55);
  params.sampling = RowSampling::kGradientBased;
  EXPECT_NEAR(Check(bench, params).covers[0], 700, 130);
  params.sampling = RowSampling::kBootstrap;
  EXPECT_EQ(Check(bench, params).covers[0], 350);
  // Only the last half has weight, and each of its draws then counts a half.
  bench.weights.assign(kRows / 2, 0);
  bench.weights.resize(kRows, 3);
  EXPECT_EQ(Check(bench, params).covers[0], 175);
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(TreeTest);

}  // namespace
}  // namespace shardwood::test

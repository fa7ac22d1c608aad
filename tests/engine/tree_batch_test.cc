// A round's trees are the same whether they grow one by one or together.
#include "tree_support.h"

namespace shardwood::test {
namespace {

constexpr std::size_t kRows = 900;
constexpr std::size_t kAmple = std::size_t{1} << 30;

class TreeBatchTest : public OnEachPlacement {
 protected:
  static Tuning Together(std::size_t batch_bytes) {
    return {.device_planning = Tuning::Choice::kWherePossible, .batch_bytes = batch_bytes};
  }

  static void Check(Bench& bench, TreeParams const& params, std::uint32_t n_groups,
                    std::uint32_t n_parallel, Tuning const& tuning) {
    auto const expected = bench.GrowRound(kOneCpuShard, params, 256, n_groups, n_parallel);
    ASSERT_EQ(bench.batch_sizes.size(), n_groups * n_parallel);
    auto const margins = bench.Margins();
    auto const leaves = bench.Leaves();
    Configured const tuned{{.tuning = tuning}};
    auto const actual = bench.GrowRound(GetParam(), params, 256, n_groups, n_parallel);
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_GT(expected[i].splits.size(), 0);
      EXPECT_EQ(AllOf(actual[i]), AllOf(expected[i])) << "tree " << i;
    }
    EXPECT_EQ(bench.Margins(), margins);
    EXPECT_EQ(bench.Leaves(), leaves);
  }
};

TEST_P(TreeBatchTest, ClassesAndParallelTreesGrowTogether) {
  TreeParams const plain{.split = {.max_depth = 4}, .compare_ranks = true};
  auto sampled = plain;
  sampled.subsample = 0.6F;
  sampled.split.colsample_bytree = sampled.split.colsample_bynode = 0.7F;
  auto bootstrap = plain;
  bootstrap.sampling = RowSampling::kBootstrap;
  auto constrained = plain;
  constrained.constraints = {{1}, true, {{0, 1}, {2, 3, 4}}};
  auto stumps = plain;
  stumps.split.max_depth = 1;
  auto scattered = Together(kAmple);
  scattered.scatter_bytes = scattered.overlap_bytes = 1;
  for (int const levels : {0, 500}) {
    // The first plane needs the wide fixed point, and the others do not.
    auto planes = RandomGradients(kRows, 3);
    planes[0] = RandomGradients(kRows, 1, 6)[0];
    Bench bench{RandomTable(kRows, 6, 0.9F, levels), planes};
    for (auto const& params : {plain, sampled, bootstrap, constrained, stumps}) {
      Check(bench, params, 3, 2, levels > 0 ? scattered : Together(kAmple));
      EXPECT_EQ(bench.batch_sizes, std::vector<std::uint32_t>{6});
    }
  }
}

TEST_P(TreeBatchTest, ParallelTreesWithVectorLeavesGrowTogether) {
  Bench bench{RandomTable(kRows, 5, 0.9F, 40), RandomGradients(kRows, 3)};
  TreeParams params{.split = {.max_depth = 3, .vector_leaves = true}};
  params.subsample = 0.7F;
  Check(bench, params, 1, 4, Together(kAmple));
  EXPECT_EQ(bench.batch_sizes, std::vector<std::uint32_t>{4});
}

TEST_P(TreeBatchTest, MemoryDecidesTheSizeOfABatch) {
  Bench bench{RandomTable(kRows, 8), RandomGradients(kRows, 2)};
  TreeParams params{.split = {.max_depth = 5, .colsample_bylevel = 0.5F}};
  constexpr std::size_t kHistogramBytes = sizeof(GradientSum) * 16 * 8 * 256;  // Of one tree.
  // The second batch begins in the middle of the first group, and ends in the second.
  Check(bench, params, 2, 5, Together(kHistogramBytes * 9 / 2));
  EXPECT_EQ(bench.batch_sizes, (std::vector<std::uint32_t>{4, 3, 3}));
  Check(bench, params, 2, 1, Together(1));
  EXPECT_EQ(bench.batch_sizes, (std::vector<std::uint32_t>{1, 1}));
}

TEST_P(TreeBatchTest, AnotherContextMayTakeTheBinsWhileTheLastTreesAreQueued) {
  Bench bench{RandomTable(kRows, 4), RandomGradients(kRows, 3)};
  TreeParams const params{.split = {.max_depth = 4}};
  auto const expected = bench.GrowRound(kOneCpuShard, params, 256, 3, 1);
  auto const margins = bench.Margins();
  auto const other = ExecutionContext::Acquire();
  std::vector<std::size_t> batches_before;
  bench.when_unlocked = [&](ShardedMatrix& matrix) {
    batches_before.push_back(bench.batch_sizes.size());
    matrix.Reshard(std::make_shared<Layout const>(matrix.Rows()->WithContext(*other)));
  };
  Configured const tuned{{.tuning = Together(1)}};
  EXPECT_EQ(AllOf(bench.GrowRound(GetParam(), params, 256, 3, 1).back()), AllOf(expected.back()));
  EXPECT_EQ(bench.Margins(), margins);
  // Several devices keep the bins to the end.
  EXPECT_EQ(batches_before, std::vector<std::size_t>(GetParam().n_shards == 1 ? 1 : 0, 2));
}

TEST_P(TreeBatchTest, ABatchTakesTheExchangesOfOneTree) {
  Bench bench{RandomTable(kRows, 4), RandomGradients(kRows, 7)};
  Configured const tuned{{.tuning = Together(kAmple)}};
  bench.GrowRound(GetParam(), {.split = {.max_depth = 3}}, 256, 7, 1);
  auto const before = GetStat(Stat::kExchanges);
  bench.GrowRound(GetParam(), {.split = {.max_depth = 3}}, 256, 7, 1);
  EXPECT_EQ(GetStat(Stat::kExchanges) - before, GetParam().n_shards > 1 ? 1 + 3 : 0);
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(TreeBatchTest);

}  // namespace
}  // namespace shardwood::test

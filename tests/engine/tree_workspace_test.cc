// A grower keeps its memory from tree to tree. That must never leave it with a stale parameter.
#include "tree/every_field.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

struct Inner {
  int a;
  int b;
};
struct Outer {
  Inner inner;
  std::vector<int> values;
  bool flag = true;
};
static_assert(CountFields<Inner>() == 2 && CountFields<Outer>() == 3);

TEST(WithEveryField, SetsFieldsByName) {
  auto const inner = WithEveryField<Inner>(Set<&Inner::b>(2), Set<&Inner::a>(1));
  EXPECT_EQ(inner.a, 1);
  EXPECT_EQ(inner.b, 2);
}

class WorkspaceTest : public OnEachPlacement {
 protected:
  static Bench MakeBench() { return {RandomTable(300, 4, 1, 6), RandomGradients(300)}; }

  /// The allocations, launches, copies and collectives of one tree.
  static std::int64_t CountOperations(Bench& bench, TreeParams const& params) {
    constexpr std::int64_t kNeverReached = 1 << 30;
    Switched const counter{Switch::kFailAfter, kNeverReached};
    bench.Grow(GetParam(), params);
    return kNeverReached - GetSwitch(Switch::kFailAfter);
  }
};

TEST_P(WorkspaceTest, AUsedGrowerFollowsEachChangeOfParameters) {
  auto used = MakeBench();
  TreeParams params{.split = {.max_depth = 4}};
  auto last = AllOf(used.Grow(GetParam(), params));
  auto const check = [&] {
    auto const tree = AllOf(used.Grow(GetParam(), params));
    EXPECT_EQ(tree, AllOf(MakeBench().Grow(kOneCpuShard, params)));
    EXPECT_NE(tree, last);
    last = tree;
  };
  params.split.max_cat_to_onehot = 100;
  check();
  params.constraints.monotone = {1, 0, 0, -1};
  check();
  params.constraints.limits_interactions = true;
  params.constraints.interactions = {{0, 1}, {2, 3}};
  check();
  params.split.lambda = 20;
  check();
}

TEST_P(WorkspaceTest, ANewTuningRebuildsItAndANewLearningRateDoesNot) {
  auto bench = MakeBench();
  TreeParams params{.split = {.max_depth = 2}};
  for (int i = 0; i < 4; ++i) bench.Grow(GetParam(), params);  // A GPU now has its graph.
  auto const usual = CountOperations(bench, params);
  params.learning_rate /= 2;
  EXPECT_EQ(CountOperations(bench, params), usual);

  Configured const tuned{{.tuning = {.histogram_bytes = 1 << 30}}};
  EXPECT_GT(CountOperations(bench, params), usual);
}

TEST_P(WorkspaceTest, ItFollowsTheMatrixToOtherStreamsAndBack) {
  auto const other = ExecutionContext::Acquire();
  auto bench = MakeBench();
  TreeParams const params{.split = {.max_depth = 3}, .subsample = 0.8F};
  auto const expected = AllOf(bench.Grow(GetParam(), params));
  for (auto* const context : {other.get(), &Context()}) {
    bench.context = context;
    EXPECT_EQ(AllOf(bench.Grow(GetParam(), params)), expected);
  }
}

TEST_P(WorkspaceTest, RepeatedTreesAreLaunchedAsAGraphUntilSomethingChanges) {
  auto bench = MakeBench();
  auto reference = MakeBench();
  bool const makes_graphs = GetParam().n_gpus == 1;
  TreeParams params{.split = {.max_depth = 4}, .subsample = 0.7F};
  auto const graphs_in_six_rounds = [&] {
    auto const before = GetStat(Stat::kGraphLaunches);
    for (int i = 0; i < 6; ++i) {
      reference.round = ++bench.round;
      EXPECT_EQ(AllOf(bench.Grow(GetParam(), params)), AllOf(reference.Grow(kOneCpuShard, params)));
    }
    return GetStat(Stat::kGraphLaunches) - before;
  };
  EXPECT_EQ(graphs_in_six_rounds(), makes_graphs ? 3 : 0);
  params.split.lambda = 50;
  EXPECT_EQ(graphs_in_six_rounds(), makes_graphs ? 3 : 0);
  params.learning_rate = 0.1F;
  EXPECT_EQ(graphs_in_six_rounds(), makes_graphs ? 6 : 0);
  params.split.colsample_bylevel = 0.5F;  // Each round's launches then have another key.
  EXPECT_EQ(graphs_in_six_rounds(), 0);
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(WorkspaceTest);

}  // namespace
}  // namespace shardwood::test

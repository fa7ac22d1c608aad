// Tree growth under injected faults, misuse of streams, and concurrent threads.
#include <thread>

#include "runtime/error.h"
#include "runtime/for_each.h"
#include "runtime/stats.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

class FaultTest : public OnEachPlacement {};

struct WriteOne {
  int* out;

  SHARDWOOD_HD void operator()(std::size_t i) const { out[i] = 1; }
};

TEST_P(FaultTest, APlantedWrongDeviceLaunchIsCaught) {
  auto const layout = Lay(10);
  auto& own = layout->Devices().At(0);
  auto& other = Context().On(own.IsGpu() ? Device::Gpu(own.Ordinal() + 1) : Device::Cpu(1));
  auto const buffer = Buffer<int>::Zeros(own, 1);
  StreamScope const scope{other};
  EXPECT_THROW(ForEach(own, 1, WriteOne{buffer.Address()}), Error);
  EXPECT_THROW(ForEach(other, 1, WriteOne{buffer.Data()}), Error);
  EXPECT_EQ(buffer.ToHost(), std::vector{0});
}

TEST_P(FaultTest, AnyFaultInAMoveAndATreeLeaksNothingAndCanBeRetried) {
  auto const held = GetStat(Stat::kBytesHeld);
  {
    Bench bench{RandomTable(60, 2, 0.8F), RandomGradients(60)};
    TreeParams const params{.split = {.max_depth = 2}, .subsample = 0.8F};
    auto const expected = AllOf(bench.Grow(kOneCpuShard, params));
    int n_faults = 0;
    for (bool failed = true; failed; ++n_faults) {
      bench.Grow(kOneCpuShard, params);
      try {
        Switched const fault{Switch::kFailAfter, n_faults + 1};
        bench.Grow(GetParam(), params);
        failed = false;
        EXPECT_GT(GetSwitch(Switch::kFailAfter), 0) << "A fault was swallowed.";
      } catch (Error const&) {
        ASSERT_EQ(AllOf(bench.Grow(GetParam(), params)), expected);
      }
    }
    EXPECT_GT(n_faults, 15);
  }
  EXPECT_EQ(GetStat(Stat::kBytesHeld), held);
}

TEST_P(FaultTest, TwoThreadsShareTheDevices) {
  TreeParams const params{.split = {.max_depth = 3}};
  auto const own_context = ExecutionContext::Acquire();
  Bench first{RandomTable(20'000, 3), RandomGradients(20'000)};
  Bench second{RandomTable(20'000, 3), RandomGradients(20'000)};
  auto const expected = AllOf(first.Grow(kOneCpuShard, params));
  // First on the same streams, and then each on its own.
  for (auto* const context : {&Context(), own_context.get()}) {
    second.context = context;
    std::jthread const other{[&] { EXPECT_EQ(AllOf(second.Grow(GetParam(), params)), expected); }};
    EXPECT_EQ(AllOf(first.Grow(GetParam(), params)), expected);
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(FaultTest);

TEST(Gpu, IsThereIfRequired) {
  if (std::getenv("SHARDWOOD_TEST_REQUIRE_GPU") == nullptr) GTEST_SKIP();
  EXPECT_GT(VisibleGpus(), 0) << WhyNoGpu();
}

}  // namespace
}  // namespace shardwood::test

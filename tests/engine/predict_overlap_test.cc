// What lets predictions overlap: a context for each thread, and chunks for all devices at once.
#include <set>

#include "predict/pipeline/context_pool.h"
#include "predict_support.h"
#include "runtime/stats.h"

namespace shardwood::test {
namespace {

TEST(ContextPool, LendsNoContextTwiceAndKeepsTheSettings) {
  predict::ContextPool pool;
  auto own = pool.Borrow(Context());
  EXPECT_EQ(own.get(), &Context());
  auto second = pool.Borrow(Context());
  auto const third = pool.Borrow(Context());
  EXPECT_EQ((std::set{own.get(), second.get(), third.get()}.size()), 3);

  auto const* const returned = second.get();
  second.reset();
  Configured const brief{{.timeout_seconds = 7}};
  EXPECT_EQ(pool.Borrow(Context()).get(), returned);
  EXPECT_EQ(returned->Settings().timeout_seconds, 7);
  own.reset();
  EXPECT_EQ(pool.Borrow(Context()).get(), &Context());
}

class Overlap : public OnEachPlacement {};
SHARDWOOD_TEST_ON_EACH_PLACEMENT(Overlap);

TEST_P(Overlap, ContextsShareOneCopyOfTheTreesAsTheyGrow) {
  constexpr std::size_t kRows = 2100;
  auto const other = ExecutionContext::Acquire();
  std::vector layouts{Lay(kRows), Place(*other, GetParam(), kRows, 1)};
  RandomForest forest{{}, 1};
  auto const rows = forest.Rows(kRows);
  for (int round = 0; round < 4; ++round) {
    std::set<std::int64_t> held;
    for (auto const& layout : layouts) {
      EXPECT_TRUE(SameBits(RunDense(forest.model.Margins(forest.range, kRows), layout, rows),
                           forest.Margins(rows, std::vector<float>(kRows))));
      held.insert(GetStat(Stat::kBytesHeld));
    }
    EXPECT_EQ(held.size(), 1);
    std::swap(layouts[0], layouts[1]);
    for (int tree = 0; tree < 30; ++tree) forest.Grow();
  }
}

TEST_P(Overlap, EveryDeviceHasAChunkBeforeAnyResultIsCollected) {
  constexpr std::size_t kRows = 30'000;
  constexpr std::size_t kColumns = 600;  // 72 MB, in five chunks or more.
  auto const layout = Lay(kRows);
  if (layout->Devices().Size() == 1) GTEST_SKIP() << "There is only one device.";
  RandomForest forest{{.n_features = kColumns, .n_trees = 2}, 2};
  std::vector<float> out(kRows);
  std::set<Stream const*> busy;
  auto job = forest.model.Margins(forest.range, kRows);
  job.prepare = [&, prepare = job.prepare](Stream& stream) -> predict::Launcher {
    return [&, launch = prepare(stream)](RawView const& chunk, float* margins) {
      if (out.front() == 0) busy.insert(&stream);
      launch(chunk, margins);
    };
  };
  predict::HostRowPipeline{job, layout, kColumns, out.data()}.Run(
      [](std::size_t begin, std::size_t end, float* to) {
        std::fill_n(to, (end - begin) * kColumns, 1);
      });
  EXPECT_NE(out.front(), 0);
  EXPECT_EQ(busy.size(), layout->Devices().Size());
}

}  // namespace
}  // namespace shardwood::test

// Which GPUs the default takes, and how rows are shared between unequal ones.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "data/layout/default_gpus.h"
#include "data/layout/layout.h"

namespace shardwood {
namespace {

using Sizes = std::vector<std::size_t>;

TEST(ShareRows, IsEqualUntilARankIsFull) {
  EXPECT_EQ(ShareRows(Sizes{100, 50, 100}, 90), (Sizes{30, 30, 30}));
  EXPECT_EQ(ShareRows(Sizes{100, 10, 100}, 90), (Sizes{40, 10, 40}));
  EXPECT_EQ(ShareRows(Sizes{100, 0, 20}, 90), (Sizes{70, 0, 20}));
  EXPECT_EQ(ShareRows(Sizes{40, 0, 20}, 90), (Sizes{50, 10, 30}));
}

TEST(AssignWithin, OverfillsNoRankWhileAnotherHasRoom) {
  std::mt19937 random{3};
  for (int trial = 0; trial < 2000; ++trial) {
    Sizes capacities(1 + random() % 5);
    for (auto& capacity : capacities) capacity = random() % 60;
    auto const n_shards = static_cast<int>(capacities.size() + random() % 6);
    std::size_t const n_rows = random() % 200;
    auto const assignments = AssignWithin(capacities, n_shards, n_rows);
    ASSERT_EQ(std::ssize(assignments), n_shards);
    Sizes rows(capacities.size());
    std::size_t end = 0;
    for (auto const& shard : assignments) {
      ASSERT_GE(shard.end, end);
      rows[shard.rank] += shard.end - std::exchange(end, shard.end);
    }
    ASSERT_EQ(end, n_rows);
    if (std::reduce(capacities.begin(), capacities.end()) >= n_rows) {
      ASSERT_TRUE(std::ranges::equal(rows, capacities, std::less_equal{}));
    } else {
      ASSERT_TRUE(std::ranges::equal(rows, capacities, std::greater_equal{}));
    }
  }
}

/// Four GPUs, of which bridges join 0 with 2, and 1 with 3.
PeerLink Bridged(int one, int other) {
  return one % 2 == other % 2 ? PeerLink::kNvLink : PeerLink::kThroughHost;
}

TEST(DefaultGpus, BeginAtHomeAndFollowTheQuickestLinks) {
  EXPECT_EQ(OrderByLinks({0, 1, 2, 3}, 0, Bridged), (std::vector{0, 2, 1, 3}));
  EXPECT_EQ(OrderByLinks({0, 1, 2, 3}, 3, Bridged), (std::vector{3, 1, 0, 2}));
}

TEST(DefaultGpus, AreMoreWhereLinksAreQuicker) {
  std::vector const gpus{0, 2, 1, 3};
  auto const count = [&](std::size_t n_rows, PeerLink link) {
    return GpusThatPayOff(n_rows, 28, gpus, [link](int, int) { return link; });
  };
  // docs/gpus.md gives these sizes, from which several of four GPUs are used.
  for (auto const& [millions, link] : {std::pair{5, PeerLink::kNvLink},
                                       {19, PeerLink::kPciExpress},
                                       {31, PeerLink::kThroughHost}}) {
    EXPECT_EQ(count(std::size_t{1'000'000} * (millions - 1), link), 1);
    EXPECT_GT(count(std::size_t{1'000'000} * millions, link), 1);
  }
  EXPECT_EQ(count(20'000'000, PeerLink::kNvLink), 4);
  EXPECT_EQ(GpusThatPayOff(20'000'000, 28, gpus, Bridged), 2);
}

}  // namespace
}  // namespace shardwood

// The workers' calls: alarms, assumed answers, and how few roll calls they take.
#include <latch>

#include "runtime/stats.h"
#include "workers.h"

namespace shardwood::test {
namespace {

using Values = std::vector<std::int64_t>;

/// One collective of each kind, with `before(step)` ahead of each, and after the last.
void EachCollective(Communicator& comm, std::size_t count, std::function<void(int)> const& before) {
  auto const size = comm.Size();
  before(0);
  EXPECT_TRUE(comm.AllConfirm(true, 7));
  EXPECT_EQ(comm.AllReduceSum(1), size);
  before(1);
  Values values(count, comm.Rank());
  comm.AllReduce(Op::kSum, values);
  EXPECT_TRUE(values == Values(count, size * (size - 1) / 2));
  before(2);
  EXPECT_EQ(comm.AllGather(values).size(), static_cast<std::size_t>(size));
  before(3);
  EXPECT_EQ(comm.AllToAll(std::vector(size, Values{comm.Rank()})).size(),
            static_cast<std::size_t>(size));
  before(4);
}

void FailEverywhereInTurn(Communicator& comm, std::size_t count) {
  for (int failing = 0; failing < comm.Size(); ++failing) {
    for (int point = 0; point <= 4; ++point) {
      auto const error = ErrorOf([&] {
        comm.RunOptimistically([&] {
          EachCollective(comm, count, [&](int step) {
            if (step == point && comm.Rank() == failing) Fail("No luck.");
          });
        });
      });
      EXPECT_EQ(error.what(),
                "Shardwood failed on worker " + std::to_string(failing) + ": No luck.");
      EXPECT_EQ(error.code, ErrorCode::kWorkerFailed);
      EXPECT_EQ(error.worker, failing);
    }
    comm.RunCollectively([&] { EachCollective(comm, count, [](int) {}); });
  }
}

TEST(Call, AnErrorAnywhereIsTheSameOnAllAndLeavesTheConnectionsUsable) {
  for (int const size : {2, 3, 4, 7}) {
    // These are more than a socket's buffer holds, so an alarm finds messages half sent.
    OnWorkers({size}, [](Communicator& comm) { FailEverywhereInTurn(comm, 300'000); });
  }
}

TEST(Call, TheSameHoldsWithoutSockets) {
  OnWorkers({3, false}, [](Communicator& comm) { FailEverywhereInTurn(comm, 10); });
}

TEST(Call, AnOptimisticCallTakesOneRollCall) {
  for (bool const concludes : {false, true}) {
    auto const before = GetStat(Stat::kWorldCalls);
    OnWorkers({5}, [&](Communicator& comm) {
      comm.RunOptimistically([&] {
        comm.Agree({{"depth", "8"}});
        EachCollective(comm, 5000, [](int) {});
        if (concludes) comm.Conclude();
      });
    });
    EXPECT_EQ(GetStat(Stat::kWorldCalls) - before, 5);
  }
}

TEST(Call, AWrongAssumptionMakesAllStartAgain) {
  for (int odd = 0; odd < 5; ++odd) {
    for (bool const denies : {false, true}) {  // Or else it gives another value.
      OnWorkers({5}, [&](Communicator& comm) {
        int n_runs = 0;
        bool confirmed = true;
        comm.RunOptimistically([&] {
          ++n_runs;
          bool const is_odd = comm.Rank() == odd;
          confirmed = comm.AllConfirm(!(is_odd && denies), is_odd && !denies ? 1 : 0);
          // Until the assumption is checked, the workers may even differ in what they exchange.
          Values values(confirmed && is_odd ? 10'000 : 10, 1);
          comm.AllReduce(Op::kSum, values);
          EXPECT_EQ(values, Values(10, 5));
        });
        EXPECT_FALSE(confirmed);
        EXPECT_EQ(n_runs, 2);
      });
    }
  }
}

TEST(Call, AnOptimisticCallStillNamesADisagreement) {
  OnWorkers({3}, [](Communicator& comm) {
    auto const error = ErrorOf([&] {
      comm.RunOptimistically([&] { comm.Agree({{"depth", comm.Rank() == 2 ? "6" : "8"}}); });
    });
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "worker 0 has depth=8, but worker 2 has depth=6",
                        error.what());
  });
}

TEST(Call, DifferentCollectivesAreAnErrorAndNotASum) {
  OnWorkers({3}, [](Communicator& comm) {
    Values values(comm.Rank() == 1 ? 3 : 2);
    auto const error =
        ErrorOf([&] { comm.RunCollectively([&] { comm.AllReduce(Op::kSum, values); }); });
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "not making the same calls", error.what());
  });
}

TEST(Call, AnErrorAfterTheConclusionWaitsForNobody) {
  std::latch all_have_returned{3};
  OnWorkers({3}, [&](Communicator& comm) {
    auto const error = ErrorOf([&] {
      comm.RunOptimistically([&] {
        comm.Conclude();
        if (comm.Rank() == 1) Fail("Too late.");
      });
    });
    EXPECT_STREQ(error.what(), comm.Rank() == 1 ? "Too late." : "There was no error.");
    all_have_returned.arrive_and_wait();
    comm.RunCollectively([&] { EXPECT_EQ(comm.AllReduceSum(1), 3); });
  });
}

TEST(Call, ASilentWorkerIsAnErrorAtTheTimeout) {
  std::latch others_are_free{3};
  OnWorkers({.size = 4, .timeout = std::chrono::seconds{1}}, [&](Communicator& comm) {
    if (comm.Rank() == 3) return others_are_free.wait();
    EXPECT_EQ(ErrorOf([&] { comm.RunOptimistically([] {}); }).code, ErrorCode::kWorkerLost);
    others_are_free.count_down();
  });
}

}  // namespace
}  // namespace shardwood::test

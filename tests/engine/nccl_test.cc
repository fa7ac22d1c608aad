// What surrounds NCCL's calls, with a stand-in for it: no missing peer may hold up the others.
#include <barrier>
#include <latch>

#include "collective/group_rank.h"
#include "collective/watchdog.h"
#include "runtime/stats.h"
#include "runtime/warnings.h"
#include "stand_in_nccl.h"
#include "support.h"
#include "workers.h"

namespace shardwood::test {
namespace {

using Values = std::vector<std::int64_t>;

class NcclTest : public testing::Test {
 protected:
  /// One worker's devices. The group's NCCL communicators end with it.
  class Devices {
   public:
    Devices(Communicator& comm, int size, ExecutionSettings const& settings = {})
        : comm_{comm},
          context_{ExecutionContext::Acquire(settings)},
          group_{Place(*context_, {0, {}, size}, 10, 1)->Devices()} {}

    [[nodiscard]] DeviceGroup& Group() const { return group_; }

    /// A round in small: a vote, a sum, and the wait for the devices. Returns the sum of ones.
    /// `midway` runs once the lock is held.
    std::int64_t Round(
        StandInNccl& nccl, bool is_unchanged = true, std::function<void()> const& midway = [] {}) {
      comm_.RunOptimistically([&] {
        comm_.AllConfirm(is_unchanged);
        DeviceGroup::CollectiveLock const lock{comm_, group_};
        midway();
        arrays_.assign(group_.Size(), Values(StandInNccl::kLarge, 1));
        group_.RunTogether(comm_, [&](GroupRank& self) {
          self.AllReduce(Op::kSum, arrays_[self.Rank()].data(), StandInNccl::kLarge);
        });
        if (concludes) comm_.Conclude();
        if (comm_.gpu_link.transport == nullptr) return;
        AwaitOrTimeOut(group_.At(0), [&] { return nccl.IsIdle(comm_.Rank()); });
      });
      return arrays_.back().back();
    }

    bool concludes = false;

   private:
    Communicator& comm_;
    std::shared_ptr<ExecutionContext> context_;
    DeviceGroup& group_;
    std::vector<Values> arrays_;
  };

  void SetUp() override { SetSwitch(Switch::kCpuDevices, 3); }

  /// A failure is what makes a process drop the communicators that it keeps.
  void FailARound(Devices& devices) {
    auto const fail = [] { Fail("No luck."); };
    EXPECT_STREQ(ErrorOf([&] { devices.Round(nccl_, true, fail); }).what(), "No luck.");
  }

  StandInNccl nccl_;
};

constexpr ExecutionSettings kRequired{.exchange = ExchangeMethod::kNccl};
constexpr ExecutionSettings kImpatient{.timeout_seconds = 1, .exchange = ExchangeMethod::kNccl};

TEST_F(NcclTest, OnlyTheTrialIsNonBlocking) {
  Devices devices{Comm(), 3, kRequired};
  for (int round = 0; round < 3; ++round) EXPECT_EQ(devices.Round(nccl_), 3);
  EXPECT_EQ(nccl_.n_non_blocking_collectives, 3);
  EXPECT_EQ(nccl_.CountLive(), 3);
  FailARound(devices);
  EXPECT_EQ(nccl_.CountLive(), 0);
}

TEST_F(NcclTest, ARankThatCannotStartCostsNoThread) {
  nccl_.fails_to_start = 1;
  Devices devices{Comm(), 3, kRequired};
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "a stand-in's error",
                      ErrorOf([&] { devices.Round(nccl_); }).what());
  EXPECT_EQ(nccl_.CountLive(), 0);
}

TEST_F(NcclTest, ACallThatNeverReturnsIsAbandoned) {
  for (auto* const absent : {&nccl_.never_starts_blocking, &nccl_.never_connects}) {
    *absent = 2;
    Devices impatient{Comm(), 3, kImpatient};
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "timed out",
                        ErrorOf([&] { impatient.Round(nccl_); }).what());
    *absent = -1;
    Devices devices{Comm(), 3, kRequired};
    EXPECT_EQ(devices.Round(nccl_), 3);
    FailARound(devices);
  }
}

TEST_F(NcclTest, WorkersTakeOneRollCallARound) {
  for (bool const concludes : {false, true}) {
    std::int64_t before = 0;
    std::barrier started{4, [&]() noexcept { before = GetStat(Stat::kWorldCalls); }};
    OnWorkers({4}, [&](Communicator& comm) {
      Devices devices{comm, 1};
      devices.concludes = concludes;
      EXPECT_EQ(devices.Round(nccl_), 4);
      started.arrive_and_wait();
      for (int round = 0; round < 5; ++round) EXPECT_EQ(devices.Round(nccl_), 4);
    });
    EXPECT_EQ(GetStat(Stat::kWorldCalls) - before, 4 * 5);
  }
}

// The timeouts in these are far longer than a test may take.
TEST_F(NcclTest, AWorkersErrorEndsTheOthersWaitForTheirDevices) {
  OnWorkers({5}, [&](Communicator& comm) {
    Devices devices{comm, 1};
    for (int const failing : {0, 3}) {
      for (bool const concludes : {false, true}) {
        devices.concludes = concludes;
        EXPECT_EQ(devices.Round(nccl_), 5);
        auto const error = ErrorOf([&] {
          devices.Round(nccl_, true, [&] {
            if (comm.Rank() == failing) Fail("No luck.");
          });
        });
        EXPECT_EQ(error.worker, failing) << error.what();
        EXPECT_EQ(comm.gpu_link.transport, nullptr);
      }
    }
  });
}

TEST_F(NcclTest, AWorkerThatLeavesEndsTheOthersWaitForTheirDevices) {
  OnWorkers({5}, [&](Communicator& comm) {
    Devices devices{comm, 1};
    EXPECT_EQ(devices.Round(nccl_), 5);
    if (comm.Rank() == 3) return;
    EXPECT_EQ(ErrorOf([&] { devices.Round(nccl_); }).code, ErrorCode::kWorkerLost);
  });
}

TEST_F(NcclTest, AWorkerThatStallsEndsTheOthersWaitAtTheTimeout) {
  std::latch others_are_free{2};
  OnWorkers({.size = 3, .timeout = std::chrono::seconds{2}}, [&](Communicator& comm) {
    Devices devices{comm, 1, {.timeout_seconds = 2}};
    EXPECT_EQ(devices.Round(nccl_), 3);
    if (comm.Rank() == 1) return others_are_free.wait();
    EXPECT_EQ(ErrorOf([&] { devices.Round(nccl_); }).code, ErrorCode::kWorkerLost);
    others_are_free.count_down();
  });
}

TEST_F(NcclTest, AWorkerThatKeepsChangingCostsOneNewStart) {
  OnWorkers({3}, [&](Communicator& comm) {
    Devices devices{comm, 1};
    for (int round = 0; round < 12; ++round) {
      EXPECT_EQ(devices.Round(nccl_, round % 3 != 2 || comm.Rank() != 1), 3);
    }
  });
  EXPECT_EQ(nccl_.n_started, 2 * 2 * 3);  // Two starts, of two communicators on each worker.
}

/// Its one collective ends only when it is aborted.
class StuckTransport final : public Transport {
 public:
  void AllReduce(GroupRank&, Op, std::int64_t*, std::size_t) override {}
  void ReduceScatter(GroupRank&, std::int64_t*, std::size_t) override {}
  void Abort(std::exception_ptr const&) override { aborted.count_down(); }

  std::latch aborted{1};
};

TEST(Watchdog, FreesAThreadThatCannotLookForTroubleItself) {
  auto const reason = [](std::function<void()> const& check, double timeout) {
    StuckTransport transport;
    Watchdog watchdog{transport, check, Watchdog::Seconds{timeout}, Watchdog::Seconds{0}};
    transport.aborted.wait();
    return std::string{ErrorOf([&] { std::rethrow_exception(watchdog.Stop()); }).what()};
  };
  EXPECT_EQ(reason([] { Fail("An alarm."); }, 600), "An alarm.");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "timed out after 0.2 s", reason([] {}, 0.2));
}

TEST(Watchdog, LeavesTroubleToAThreadThatNoticesIt) {
  StuckTransport transport;
  std::latch noticed{1};
  auto const check = [&] {
    noticed.count_down();
    Fail("An alarm.");
  };
  Watchdog watchdog{transport, check, Watchdog::Seconds{600}, Watchdog::Seconds{600}};
  noticed.wait();
  EXPECT_EQ(watchdog.Stop(), nullptr);
  EXPECT_FALSE(transport.aborted.try_wait());
}

}  // namespace
}  // namespace shardwood::test

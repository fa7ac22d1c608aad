// Stands in for NCCL on the CPU, and waits as NCCL does: for ever, if a peer never comes.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "collective/nccl_library.h"
#include "runtime/portable.h"

namespace shardwood::test {

/// Is installed while it lives. A collective only notes its arrays, and the last rank to call it
/// does the sums. But as in NCCL, a blocking call waits for all ranks if it makes a communicator,
/// or if it is the first with a large array.
class StandInNccl {
 public:
  static constexpr std::size_t kLarge = 100;

  StandInNccl() {
    self_ = this;
    Nccl::stand_in = &library_;
  }
  StandInNccl(StandInNccl const&) = delete;
  StandInNccl& operator=(StandInNccl const&) = delete;
  /// Ends the calls that were abandoned, and waits until every communicator has been aborted.
  ~StandInNccl() {
    std::unique_lock lock{mutex_};
    is_ending_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return n_live_ == 0; });
    Nccl::stand_in = nullptr;
  }

  /// Whether every collective that this rank has queued has ended, as its stream would show.
  bool IsIdle(int rank) {
    std::scoped_lock const lock{mutex_};
    auto const& world = worlds_.back();
    return world.members.at(rank).is_aborted || world.members.at(rank).queued.empty();
  }
  /// The communicators that have been made and not aborted.
  int CountLive() {
    std::scoped_lock const lock{mutex_};
    return n_live_;
  }

  // A test may set each of these to a rank.
  std::atomic<int> fails_to_start{-1};
  std::atomic<int> never_starts_blocking{-1};
  std::atomic<int> never_connects{-1};

  std::atomic<int> n_started{0};
  std::atomic<int> n_non_blocking_collectives{0};

 private:
  static constexpr Nccl::Result kSystemError = 2;

  struct World;
  struct Member {
    World* world;
    int rank;
    bool is_blocking;
    bool is_in_call = false;
    bool is_aborted = false;
    std::deque<std::int64_t*> queued = {};
  };
  struct World {
    std::size_t size = 0;
    std::map<int, Member> members;
    std::set<int> started;
    std::set<int> connected;
  };

  /// Notes that the rank has come, unless it is `absent`, and waits for all to have.
  Nccl::Result AwaitAll(std::unique_lock<std::mutex>& lock, Member& own, std::set<int>& arrived,
                        int absent) {
    if (own.rank != absent) arrived.insert(own.rank);
    changed_.notify_all();
    own.is_in_call = true;
    changed_.wait(lock, [&] { return arrived.size() == own.world->size || is_ending_; });
    own.is_in_call = false;
    return is_ending_ ? kSystemError : Nccl::kSuccess;
  }

  static Nccl::Result GetUniqueId(Nccl::UniqueId* id) {
    std::scoped_lock const lock{self_->mutex_};
    auto const index = self_->worlds_.size();
    self_->worlds_.emplace_back();
    std::memcpy(id->bytes.data(), &index, sizeof(index));
    return Nccl::kSuccess;
  }

  static Nccl::Result InitRank(Nccl::Comm* comm, int size, Nccl::UniqueId id, int rank,
                               Nccl::Config* config) {
    std::unique_lock lock{self_->mutex_};
    if (rank == self_->fails_to_start) return kSystemError;
    std::size_t index = 0;
    std::memcpy(&index, id.bytes.data(), sizeof(index));
    auto& world = self_->worlds_.at(index);
    world.size = size;
    auto& own = world.members[rank] = {&world, rank, config->blocking != 0};
    *comm = &own;
    ++self_->n_live_;
    ++self_->n_started;
    if (own.is_blocking) {
      return self_->AwaitAll(lock, own, world.started, self_->never_starts_blocking);
    }
    world.started.insert(rank);
    return Nccl::kInProgress;
  }

  static Nccl::Result GetAsyncError(Nccl::Comm comm, Nccl::Result* result) {
    std::scoped_lock const lock{self_->mutex_};
    auto const& own = *static_cast<Member*>(comm);
    EXPECT_FALSE(own.is_aborted);
    *result = own.world->started.size() == own.world->size ? Nccl::kSuccess : Nccl::kInProgress;
    return Nccl::kSuccess;
  }

  static Nccl::Result Abort(Nccl::Comm comm) {
    std::scoped_lock const lock{self_->mutex_};
    auto& own = *static_cast<Member*>(comm);
    EXPECT_FALSE(own.is_in_call) << "NCCL forbids this.";
    EXPECT_FALSE(std::exchange(own.is_aborted, true));
    own.queued.clear();
    --self_->n_live_;
    self_->changed_.notify_all();
    return Nccl::kSuccess;
  }

  static Nccl::Result AllReduce(void const*, void* array, std::size_t count, int, int op,
                                Nccl::Comm comm, CUstream_st*) {
    std::unique_lock lock{self_->mutex_};
    auto& own = *static_cast<Member*>(comm);
    auto& world = *own.world;
    EXPECT_FALSE(own.is_aborted);
    if (!own.is_blocking) ++self_->n_non_blocking_collectives;
    if (count >= kLarge && world.connected.size() < world.size) {
      EXPECT_TRUE(is_simulating_) << "An abandoned call could still write to the array.";
      auto const result = self_->AwaitAll(lock, own, world.connected, self_->never_connects);
      if (result != Nccl::kSuccess) return result;
    }
    if (is_simulating_) return Nccl::kSuccess;
    own.queued.push_back(static_cast<std::int64_t*>(array));
    CombineIfAllHaveQueued(world, op == Nccl::kSum ? Op::kSum : Op::kMax, count);
    // The CPU cannot wait for a stream, and so would read the first sum too early.
    if (count == 1) self_->changed_.wait(lock, [&] { return own.queued.empty(); });
    return Nccl::kSuccess;
  }

  static void CombineIfAllHaveQueued(World& world, Op op, std::size_t count) {
    std::vector<std::int64_t*> arrays;
    for (auto const& [rank, member] : world.members) {
      if (member.queued.empty()) return;
      arrays.push_back(member.queued.front());
    }
    for (std::size_t i = 0; i < count; ++i) {
      auto value = Identity(op);
      for (auto const* const array : arrays) value = Combine(op, value, array[i]);
      for (auto* const array : arrays) array[i] = value;
    }
    for (auto& [rank, member] : world.members) member.queued.pop_front();
    self_->changed_.notify_all();
  }

  static inline StandInNccl* self_ = nullptr;
  static inline thread_local bool is_simulating_ = false;
  static constexpr auto kSetSimulating = [](bool value) {
    is_simulating_ = value;
    return Nccl::kSuccess;
  };
  /// It outlives the stand-in, because an abandoned call reads it once more to report its error.
  static inline Nccl const library_{
      .get_unique_id = GetUniqueId,
      .init_rank = InitRank,
      .get_async_error = GetAsyncError,
      .abort = Abort,
      .all_reduce = AllReduce,
      .group_start = [] { return kSetSimulating(true); },
      .group_simulate_end = [](Nccl::Simulation*) { return kSetSimulating(false); },
      .get_error_string = [](Nccl::Result) { return "a stand-in's error"; },
      .get_last_error = [](Nccl::Comm) { return ""; }};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<World> worlds_;
  int n_live_ = 0;
  bool is_ending_ = false;
};

}  // namespace shardwood::test

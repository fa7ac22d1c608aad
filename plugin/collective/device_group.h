// The devices on which one process works: how to run a step on all of them, and how they add up
// their results. A device's rank is its place in the group.
//
// The calling thread forks a step onto one thread for each device, and joins them at its end. A
// step may be long and hold collectives: see `RunTogether`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "collective/communicator.h"
#include "runtime/buffer.h"
#include "runtime/execution_context.h"
#include "runtime/portable.h"

namespace shardwood {

class GroupRank;
class Watchdog;

class DeviceGroup {
 public:
  /// The streams of `context` on exactly these devices, in this order. Groups live as long as the
  /// process, and equal arguments give the same object.
  static DeviceGroup& Of(ExecutionContext& context, std::vector<Device*> const& devices);

  [[nodiscard]] int Size() const { return static_cast<int>(streams_.size()); }
  [[nodiscard]] Stream& At(int rank) const { return *streams_[rank]; }
  [[nodiscard]] std::vector<Device*> const& Members() const { return devices_; }
  [[nodiscard]] ExecutionContext& GetContext() const { return At(0).GetContext(); }
  [[nodiscard]] bool IsGpu() const { return At(0).IsGpu(); }
  /// Whether some rows lie in host memory. Spill devices come last.
  [[nodiscard]] bool Spills() const { return devices_.back()->IsSpill(); }

  /// Calls `step(rank, stream)` for every rank, each on its own thread and with its stream current.
  /// Returns when all have queued their work, and then rethrows the first error.
  void Run(std::function<void(int, Stream&)> const& step) const;

  /// Like `Run`, but the step may call collectives, so it needs the `CollectiveLock`. If one rank
  /// throws, the others leave the step at their next collective.
  void RunTogether(Communicator& comm, std::function<void(GroupRank&)> const& step) const;

  /// The right to call `RunTogether`. All groups on the same devices share their
  /// NCCL communicators, so two threads that interleaved their collectives could deadlock. Leaving
  /// the scope by an exception aborts the NCCL communicators, which unblocks the streams.
  ///
  /// Taking it chooses between NCCL and copies, by `ExecutionSettings::exchange`.
  class CollectiveLock {
   public:
    CollectiveLock(Communicator& comm, DeviceGroup& group);
    CollectiveLock(CollectiveLock const&) = delete;
    CollectiveLock& operator=(CollectiveLock const&) = delete;
    /// Throws if the `Watchdog` has aborted the collectives, since their sums are then wrong.
    ~CollectiveLock() noexcept(false);

   private:
    Communicator& comm_;
    DeviceGroup& group_;
    std::unique_lock<std::mutex> lock_;
    int exceptions_;
    std::optional<WaitCheck> watch_workers_;
    std::optional<WaitCheck> watch_nccl_;
    std::unique_ptr<Watchdog> watchdog_;
  };

  /// Makes the work that any rank queues from now on wait for what all ranks have queued so far.
  void OrderAllStreams() const;
  /// Whether `holds(one, other)` is true for every two ranks, in both orders.
  bool HoldsForAllPairs(std::function<bool(Stream&, Stream&)> const& holds) const;

  /// Lets each rank queue work on `count` values that start as `Identity(op)`, and returns their
  /// combination over all workers. Waits for the devices, and needs no `CollectiveLock`.
  std::vector<std::int64_t> Reduce(Communicator& comm, Op op, std::size_t count,
                                   std::function<void(int, Stream&, std::int64_t*)> const& step);

  /// Only for `Of`.
  DeviceGroup(ExecutionContext& context, std::vector<Device*> devices);

  /// Whether it is one device of one process. Threads use such a group at the same time, so its
  /// `CollectiveLock` does nothing.
  [[nodiscard]] bool IsAlone(Communicator const& comm) const;
  /// Whether any device of any worker may stream rows. All workers get the same answer without
  /// talking: only NCCL between them shows that none does.
  [[nodiscard]] bool MayStream(Communicator const& comm) const;

 private:
  /// `Run`, which also calls `on_error` as soon as one of several ranks throws or cannot start.
  void Fork(std::function<void(int, Stream&)> const& step,
            std::function<void()> const& on_error) const;

  std::vector<Device*> devices_;
  std::vector<Stream*> streams_;
  Transport* transport_ = nullptr;  ///< What the `CollectiveLock` has chosen.
};

}  // namespace shardwood

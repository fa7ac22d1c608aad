// The devices on which one process works: how to run a step on all of them, and how they add up
// their results. A device's rank is its place in the group.
//
// The calling thread owns the algorithm. It forks a step onto the devices, joins, and then starts a
// collective. An error in the step therefore surfaces before any rank can wait for another.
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

/// A rank's array in a collective. It is called with that rank's stream current.
using RankData = std::function<std::int64_t*(int rank)>;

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

  /// The right to call `AllReduce` and `ReduceScatter`. All groups on the same devices share their
  /// NCCL communicators, so two threads that interleaved their collectives could deadlock. Leaving
  /// the scope by an exception aborts the NCCL communicators, which unblocks the streams.
  ///
  /// Taking it chooses between NCCL and copies, by `ExecutionSettings::exchange`.
  class CollectiveLock {
   public:
    CollectiveLock(Communicator& comm, DeviceGroup& group);
    CollectiveLock(CollectiveLock const&) = delete;
    CollectiveLock& operator=(CollectiveLock const&) = delete;
    ~CollectiveLock();

   private:
    Communicator& comm_;
    DeviceGroup& group_;
    std::unique_lock<std::mutex> lock_;
    int exceptions_;
    std::optional<WaitCheck> watch_;
  };

  /// Queues combining the arrays of `count` values of all ranks of all workers into each of them.
  void AllReduce(Communicator& comm, Op op, RankData const& data, std::size_t count);
  /// Only for a job of one process. Each rank has `Size()` blocks of `count` values. This queues
  /// adding up block r of all ranks on rank r.
  void ReduceScatter(RankData const& data, std::size_t count);

  /// Work queued after a collective may run beside it. This makes further work wait for them all.
  void Join(Communicator& comm);

  /// Lets each rank queue work on `count` values that start as `Identity(op)`, and returns their
  /// combination over all workers. Waits for the devices, and needs no `CollectiveLock`.
  std::vector<std::int64_t> Reduce(Communicator& comm, Op op, std::size_t count,
                                   std::function<void(int, Stream&, std::int64_t*)> const& step);

  /// Only for `Of`.
  DeviceGroup(ExecutionContext& context, std::vector<Device*> devices);

 private:
  [[nodiscard]] Transport& TransportFor(Communicator& comm) const;
  void AllReduceOnHost(Communicator& comm, Op op, RankData const& data, std::size_t count);
  void Exchange(Communicator& comm, RankData const& data, std::size_t bytes,
                std::function<void(Transport&, std::span<std::int64_t* const>)> const& start);

  std::vector<Device*> devices_;
  std::vector<Stream*> streams_;
  /// What the `CollectiveLock` has chosen for a job of one process: NCCL, or null for copies.
  Transport* local_nccl_ = nullptr;
};

}  // namespace shardwood

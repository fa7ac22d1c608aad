// The devices of one job: how to run a step on all of them, and how they add up their results.
//
// The calling thread owns the algorithm. It forks a step onto the devices, joins, and then starts a
// collective. An error in the step therefore surfaces before any rank can wait for another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/device.h"
#include "runtime/portable.h"

namespace shardwood {

class Transport;

/// A rank's array in a collective. It is called under that rank's scope.
using RankData = std::function<std::int64_t*(int rank)>;

class DeviceGroup {
 public:
  /// The group of exactly these devices, in this order. Groups live as long as the process.
  static DeviceGroup& Of(std::vector<Stream*> const& devices);

  [[nodiscard]] int Size() const { return static_cast<int>(devices_.size()); }
  [[nodiscard]] Stream& At(int rank) const { return *devices_[rank]; }
  [[nodiscard]] bool IsGpu() const { return At(0).IsGpu(); }
  /// Whether some rows are streamed from the host. Overflow devices come last.
  [[nodiscard]] bool Spills() const { return devices_.back()->IsSpill(); }

  /// Calls `step(rank, stream)` for every rank, each on its own thread and under its scope.
  /// Returns when all have queued their work, and then rethrows the first error.
  void Run(std::function<void(int, Stream&)> const& step) const;

  /// The right to start collectives, which in a distributed job span all its processes.
  /// Groups share queues, so two threads that interleaved theirs
  /// could deadlock. Leaving by an exception aborts the communicators, which unblocks the queues.
  class CollectiveLock {
   public:
    explicit CollectiveLock(DeviceGroup& group);
    CollectiveLock(CollectiveLock const&) = delete;
    CollectiveLock& operator=(CollectiveLock const&) = delete;
    ~CollectiveLock();

   private:
    DeviceGroup& group_;
    std::unique_lock<std::mutex> lock_;
    int exceptions_;
  };

  /// Queues combining the ranks' arrays of `count` values into all of them.
  void AllReduce(Op op, RankData const& data, std::size_t count);
  /// Only within one process. Queues summing block r of the ranks' `Size()` blocks of `count`
  /// values into rank r's.
  void ReduceScatter(RankData const& data, std::size_t count);

  /// Work queued after a collective may run beside it. This makes further work wait for them all.
  void Join();

  /// Lets each rank queue work on `count` values that start as `Identity(op)`, and returns their
  /// combination over all processes. Waits for the devices, and needs no `CollectiveLock`.
  std::vector<std::int64_t> Reduce(Op op, std::size_t count,
                                   std::function<void(int, Stream&, std::int64_t*)> const& step);

  explicit DeviceGroup(std::vector<Stream*> devices);
  ~DeviceGroup();

 private:
  /// Sets the current world's link: NCCL if all its processes can use that, and otherwise none.
  void ConnectToWorld();
  void AllReduceOnHost(Op op, RankData const& data, std::size_t count);
  void Exchange(RankData const& data, std::size_t bytes,
                std::function<void(Transport&, std::span<std::int64_t* const>)> const& start);

  std::vector<Stream*> devices_;
  std::unique_ptr<Transport> transport_;  ///< Within this process.
};

}  // namespace shardwood

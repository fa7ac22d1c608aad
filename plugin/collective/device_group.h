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

class Group {
 public:
  /// The group of exactly these devices, in this order. Groups live as long as the process.
  static Group& Of(std::vector<Device*> const& devices);

  [[nodiscard]] int Size() const { return static_cast<int>(devices_.size()); }
  [[nodiscard]] Device& At(int rank) const { return *devices_[rank]; }
  [[nodiscard]] bool IsGpu() const { return At(0).IsGpu(); }
  /// Whether some rows are streamed from the host. Overflow devices come last.
  [[nodiscard]] bool Streams() const { return devices_.back()->IsOverflow(); }

  /// Calls `step(rank, device)` for every rank, each on its own thread and under its scope.
  /// Returns when all have queued their work, and then rethrows the first error.
  void Run(std::function<void(int, Device&)> const& step) const;

  /// The right to start collectives, which in a distributed job span all its processes.
  /// Groups share queues, so two threads that interleaved theirs
  /// could deadlock. Leaving by an exception aborts the communicators, which unblocks the queues.
  class Turn {
   public:
    explicit Turn(Group& group);
    Turn(Turn const&) = delete;
    Turn& operator=(Turn const&) = delete;
    ~Turn();

   private:
    Group& group_;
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
  /// combination over all processes. Waits for the devices, and needs no `Turn`.
  std::vector<std::int64_t> Reduce(Op op, std::size_t count,
                                   std::function<void(int, Device&, std::int64_t*)> const& step);

  explicit Group(std::vector<Device*> devices);
  ~Group();

 private:
  /// Sets the current world's link: NCCL if all its processes can use that, and otherwise none.
  void ConnectToWorld();
  void AllReduceOnHost(Op op, RankData const& data, std::size_t count);
  void Exchange(RankData const& data, std::size_t bytes,
                std::function<void(Transport&, std::span<std::int64_t* const>)> const& start);

  std::vector<Device*> devices_;
  std::unique_ptr<Transport> transport_;  ///< Within this process.
};

}  // namespace shardwood

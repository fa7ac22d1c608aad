// One rank of a device group, as its own thread sees it during `DeviceGroup::RunTogether`.
//
// A function that takes a `GroupRank&` is a collective: every rank of every worker must call it at
// the same point. The collectives only queue work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "collective/device_group.h"
#include "collective/rendezvous.h"

namespace shardwood {

class GroupRank {
 public:
  /// What the ranks of one `RunTogether` have in common.
  struct Shared {
    DeviceGroup const& group;
    Communicator& comm;  ///< Only rank 0 calls its collectives: it runs on the caller's thread.
    Transport& transport;
    Rendezvous rendezvous{group.Size()};
    std::vector<std::int64_t*> arrays = std::vector<std::int64_t*>(group.Size());
    std::vector<std::int64_t> host_values = {};
  };

  GroupRank(Shared& shared, int rank) : shared_{shared}, rank_{rank} {}

  [[nodiscard]] int Rank() const { return rank_; }
  [[nodiscard]] DeviceGroup const& Group() const { return shared_.group; }
  /// It is current.
  [[nodiscard]] Stream& GetStream() const { return Group().At(rank_); }
  [[nodiscard]] bool HasNcclBetweenWorkers() const;

  /// Queues combining the arrays of `count` values of all ranks of all workers into each of them.
  void AllReduce(Op op, std::int64_t* array, std::size_t count);
  /// Only for a job of one process. Each rank's array has a block of `count` values for every rank.
  /// This queues adding up block r of all ranks on rank r.
  void ReduceScatter(std::int64_t* array, std::size_t count);
  /// Work queued after a collective may run beside it. This makes further work wait for them all.
  void WaitForCollectives();

  // The rest is for transports.

  /// See `Rendezvous::Meet`.
  void Meet(std::function<void()> const& on_rank_0 = [] {}) {
    shared_.rendezvous.Meet(rank_, on_rank_0);
  }
  /// Each rank's array in the current collective. Valid from the collective's first `Meet` until
  /// its last one.
  [[nodiscard]] std::span<std::int64_t* const> Arrays() const { return shared_.arrays; }
  /// Stands once in each collective, so that a test can make the last rank stall there.
  void StallPoint() const;

 private:
  /// Runs `start`, unless this rank has nobody to exchange with through the transport.
  void Exchange(std::int64_t* array, std::size_t count, std::function<void()> const& start);
  void AllReduceOnHost(Op op, std::int64_t* array, std::size_t count);

  Shared& shared_;
  int rank_;
};

}  // namespace shardwood

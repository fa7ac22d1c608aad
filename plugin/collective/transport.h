// The ways in which the ranks of a device group exchange integers. Each call only queues its work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>

#include "collective/group_rank.h"

namespace shardwood {

/// A transport belongs to some devices, and serves any group of those devices. Each rank calls it
/// on its own thread. `GroupRank` describes the collectives.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void AllReduce(GroupRank& self, Op op, std::int64_t* array, std::size_t count) = 0;
  virtual void ReduceScatter(GroupRank& self, std::int64_t* array, std::size_t count) = 0;
  virtual void WaitForCollectives(Stream& /*current*/) {}

  // Any thread may call the rest, which only NCCL needs.

  /// Throws if a collective that was queued earlier has failed.
  virtual void CheckAsyncErrors() const {}
  /// Ends the collectives that are queued, with wrong sums. Further use throws `reason`.
  virtual void Abort(std::exception_ptr const& /*reason*/) {}
  /// How many collectives have been queued so far.
  [[nodiscard]] virtual std::int64_t CountQueued() const { return 0; }
};

/// Peer to peer where the group's devices are linked, and through the host where not.
Transport& CopyTransport(DeviceGroup const& group);

/// A non-blocking communicator can always be aborted, but NCCL starts a thread for each of its
/// calls, which takes ten times as long as the call itself.
enum class NcclMode : std::uint8_t { kNonBlocking, kBlocking };

/// Among the GPUs of all workers. NCCL must be installed. Destroying it aborts its communicators.
/// Throws `NcclError` if NCCL cannot start, or if a first small sum comes out wrong.
std::unique_ptr<Transport> MakeNcclTransport(Communicator& comm, DeviceGroup const& group,
                                             NcclMode mode);

}  // namespace shardwood

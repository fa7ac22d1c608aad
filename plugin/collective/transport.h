// The ways in which the ranks of a device group exchange integers. Each call only queues its work.
#pragma once

#include <cstddef>
#include <cstdint>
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
  /// Throws if a collective that was queued earlier has failed. Any thread may call it.
  virtual void CheckAsyncErrors() const {}
};

/// Peer to peer where the group's devices are linked, and through the host where not.
Transport& CopyTransport(DeviceGroup const& group);

/// Among the GPUs of all workers. NCCL must be installed. Destroying it aborts its communicators.
/// Throws `NcclError` if NCCL cannot start, or if a first small sum comes out wrong.
std::unique_ptr<Transport> MakeNcclTransport(Communicator& comm, DeviceGroup const& group);

}  // namespace shardwood

// The ways in which the ranks of a device group exchange integers. Each call only queues its work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "collective/device_group.h"

namespace shardwood {

/// A transport belongs to some devices. Each call names the group on whose streams it is to run,
/// which must be of those devices.
class Transport {
 public:
  using Arrays = std::span<std::int64_t* const>;  ///< One a rank.

  virtual ~Transport() = default;

  virtual void AllReduce(DeviceGroup const& group, Op op, Arrays arrays, std::size_t count) = 0;
  virtual void ReduceScatter(DeviceGroup const& group, Arrays arrays, std::size_t count) = 0;
  /// Makes the group's streams wait for the collectives started so far.
  virtual void Join(DeviceGroup const& /*group*/) {}
  /// Throws if a collective that was queued earlier has failed. Any thread may call it.
  virtual void CheckAsyncErrors() const {}
};

/// Copies between the devices: peer to peer where they are linked, and through the host where not.
Transport& CopyTransport();

/// Among the GPUs of all workers. NCCL must be installed. Destroying it aborts its communicators.
/// Throws `NcclError` if NCCL cannot start, or if a first small sum comes out wrong.
std::unique_ptr<Transport> MakeNcclTransport(Communicator& comm, DeviceGroup const& group);

}  // namespace shardwood

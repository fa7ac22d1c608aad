// The ways in which the ranks of a group exchange integers. Each call only queues its work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "collective/device_group.h"

namespace shardwood {

class Transport {
 public:
  using Arrays = std::span<std::int64_t* const>;  ///< One a rank.

  virtual ~Transport() = default;

  virtual void AllReduce(Op op, Arrays arrays, std::size_t count) = 0;
  virtual void ReduceScatter(Arrays arrays, std::size_t count) = 0;
  /// Makes the devices' queues wait for the collectives started so far.
  virtual void Join() {}
};

/// Copies between the devices: peer to peer where they are linked, and staged where not.
std::unique_ptr<Transport> MakeCopyTransport(DeviceGroup const& group);

/// Among the GPUs of the current world's processes, or else of this one. NCCL must be installed.
/// Destroying it aborts its communicators.
std::unique_ptr<Transport> MakeNcclTransport(DeviceGroup const& group);

}  // namespace shardwood

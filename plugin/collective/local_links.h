// The NCCL communicators among the GPUs of one process.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <vector>

#include "collective/transport.h"

namespace shardwood {

/// Keeps communicators from one training to the next, since they take seconds to make. They also
/// hold memory on each of their GPUs, so a GPU keeps those of only its last two sets of GPUs: for
/// example one for a matrix that is trained on now, and one for the matrix before it.
class LocalLinks {
 public:
  using Devices = std::vector<Device*>;

  /// Null if none is kept for exactly these devices. Otherwise it counts as a use.
  Transport* Find(Devices const& devices);
  /// Drops what a new transport for these devices would displace. Call it before making that.
  void MakeRoomFor(Devices const& devices);
  Transport* Add(Devices const& devices, std::unique_ptr<Transport> transport);
  void Drop(Devices const& devices);

 private:
  struct Kept {
    Devices devices;
    std::unique_ptr<Transport> transport;
  };

  std::list<Kept> links_;  ///< The one that was used last comes first.
};

}  // namespace shardwood

#pragma once

#include <cstddef>
#include <memory>

#include "runtime/stream.h"

namespace shardwood::predict {

/// Copies between staging memory and a device without waiting. The device memory must have been
/// allocated before the courier was made, and both kinds must outlive it.
class AsyncCopier {
 public:
  virtual ~AsyncCopier() = default;

  /// Runs beside the work that the device has queued, and before what it queues next.
  virtual void Send(void* to, void const* staged, std::size_t bytes) = 0;
  /// Runs after the work that the device has queued.
  virtual void Fetch(void* staged, void const* from, std::size_t bytes) = 0;
  /// Waits for the last `Fetch`. Only this may be called while another device is current.
  virtual void Wait() = 0;
};

/// `stream` must be current.
std::unique_ptr<AsyncCopier> MakeCourier(Stream& stream);

namespace gpu {
std::unique_ptr<AsyncCopier> MakeCourier(Stream& stream);
}  // namespace gpu

}  // namespace shardwood::predict

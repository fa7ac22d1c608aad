// Copies between pinned host memory and a device that overlap with the device's kernels.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/stream.h"

namespace shardwood::predict {

/// Queues copies between staging memory and the device of one stream, without waiting for them. The
/// device memory must have been allocated before the copier was made. The memory on both sides must
/// outlive the copier.
class AsyncCopier {
 public:
  virtual ~AsyncCopier() = default;

  /// The copy may overlap with the work queued so far, which must therefore not use `to`. Work that
  /// is queued later waits for it.
  virtual void StartUpload(void* to, void const* staged, std::size_t bytes) = 0;
  /// The copy starts after the work queued so far.
  virtual void StartDownload(void* staged, void const* from, std::size_t bytes) = 0;
  /// Waits for the last download. The other functions need the stream to be current, but this one
  /// does not.
  virtual void Wait() = 0;
};

/// `stream` must be current.
std::unique_ptr<AsyncCopier> MakeAsyncCopier(Stream& stream);

namespace gpu {
std::unique_ptr<AsyncCopier> MakeAsyncCopier(Stream& stream);
}  // namespace gpu

}  // namespace shardwood::predict

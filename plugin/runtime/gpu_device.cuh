// A GPU, with what all its streams share: the memory pool, pinned memory and links to other GPUs.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <mutex>

#include "runtime/device.h"
#include "runtime/gpu.cuh"
#include "runtime/pinned_pool.cuh"

namespace shardwood {

/// Where an allocation came from, which decides how it is freed.
enum class Origin : std::uint8_t { kPool, kCudaMalloc, kPinnedHost };

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, Device const* spills_for);

  /// Makes this the thread's CUDA device. Returns the caller's CUDA context, for `Leave`. Going
  /// back with `cudaSetDevice` instead would create a context on GPU 0 for a caller that had none.
  [[nodiscard]] CUcontext Enter() const;
  void Leave(CUcontext outer) const noexcept { set_context_(outer); }

  /// Lets `reader` read and write this GPU's pool, and says whether it can. If not, CUDA stages
  /// copies on the host.
  bool OpenTo(GpuDevice const& reader);

  /// Only memory that is not from the pool needs this.
  void NoteOrigin(void* memory, Origin origin);
  /// Returns the origin, and forgets it.
  Origin TakeOrigin(void* memory) noexcept;

  GpuProperties properties{};
  cudaMemPool_t pool = nullptr;  ///< Null if the GPU has no memory pools, as some virtual ones.
  PinnedPool pinned;

 private:
  class Scope;

  std::unique_ptr<Stream> MakeStream(ExecutionContext& context) override;
  std::size_t QueryFreeBytes() override;
  void CreatePool();

  decltype(&cuCtxGetCurrent) get_context_;
  decltype(&cuCtxSetCurrent) set_context_;
  std::mutex mutex_;
  std::map<int, bool> is_open_to_;  ///< By physical ordinal.
  std::map<void*, Origin> outside_pool_;
};

/// `device` must be the thread's CUDA device.
std::unique_ptr<Stream> MakeGpuStream(GpuDevice& device, ExecutionContext& context);

}  // namespace shardwood

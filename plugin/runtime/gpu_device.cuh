// A GPU, with what all its streams share: the memory pool, pinned memory and links to other GPUs.
#pragma once

#include <cuda.h>

#include <mutex>
#include <set>

#include "runtime/device.h"
#include "runtime/gpu.cuh"
#include "runtime/pinned_pool.cuh"

namespace shardwood {

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, Device const* spills_for);

  std::size_t FreeBytes() override;

  /// Makes this the thread's CUDA device. Returns the caller's CUDA context, for `Leave`. Going
  /// back with `cudaSetDevice` instead would create a context on GPU 0 for a caller that had none.
  [[nodiscard]] CUcontext Enter() const;
  void Leave(CUcontext outer) const noexcept { set_context_(outer); }

  /// Lets `reader` read this GPU's pool. Without a link between them, CUDA stages copies on the
  /// host.
  void OpenTo(GpuDevice const& reader);

  /// Notes that `memory` is pinned host memory, and not from the pool.
  void AddOnHost(void* memory);
  /// Forgets that again. Returns false if `memory` was from the pool.
  bool RemoveOnHost(void* memory) noexcept;

  GpuProperties properties{};
  cudaMemPool_t pool = nullptr;
  PinnedPool pinned;

 private:
  class Scope;

  std::unique_ptr<Stream> MakeStream(ExecutionContext& context) override;

  decltype(&cuCtxGetCurrent) get_context_;
  decltype(&cuCtxSetCurrent) set_context_;
  std::mutex mutex_;
  std::set<int> readers_;
  std::set<void*> on_host_;
};

/// `device` must be the thread's CUDA device.
std::unique_ptr<Stream> MakeGpuStream(GpuDevice& device, ExecutionContext& context);

}  // namespace shardwood

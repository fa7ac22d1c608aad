// What CUDA-only code needs from a GPU: its streams, its properties and checked launches.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "runtime/error.h"
#include "runtime/stream.h"
#include "runtime/test_switches.h"

#define SHARDWOOD_CUDA_CHECK(call) ::shardwood::CheckCuda((call), #call)

namespace shardwood {

constexpr int kWarpSize = 32;
constexpr unsigned kFullWarp = 0xFFFFFFFFU;

void CheckCuda(cudaError_t status, char const* call);

struct GpuProperties {
  int physical_ordinal;  ///< CUDA's number. It differs from `Ordinal()` only in tests.
  int multiprocessors;
  int shared_bytes_per_block;  ///< After opting in.
  int shared_bytes_per_multiprocessor;
  bool launches_early;  ///< Whether the code that it runs has `AwaitEarlierKernels`.
};

GpuProperties PropertiesOf(Stream const& gpu);

/// The CUDA stream behind `gpu`, which must be current.
cudaStream_t CudaStreamOf(Stream const& gpu);

/// A second CUDA stream, for transfers that overlap with kernels. Order it with `OrderStreams`.
cudaStream_t SideStreamOf(Stream const& gpu);

/// Makes `later` wait for what `earlier`, a stream of the current GPU, has queued so far.
void OrderStreams(cudaStream_t earlier, cudaStream_t later);

/// A point in a stream's queue. Its GPU must be current for all that is done with it.
class Event {
 public:
  Event() = default;
  /// Marks the work that `cuda_stream` has queued so far.
  explicit Event(cudaStream_t cuda_stream);

  explicit operator bool() const { return event_ != nullptr; }
  [[nodiscard]] cudaEvent_t Get() const { return event_.get(); }
  /// Waits until the context's timeout. Waiting for a whole stream instead could take for ever,
  /// while other threads keep it busy.
  void Await(Stream const& gpu) const;

 private:
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event_{nullptr, cudaEventDestroy};
};

/// Every kernel must begin with this. From sm_90 on, `Launch` lets a kernel start before the writes
/// of the one before it have landed, which hides a microsecond or two between them.
__device__ inline void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Hides how an address in global memory was computed. In a busy loop, nvcc would otherwise compute
/// it again in each iteration.
template <typename T>
__device__ T* KeptGlobal(T* pointer) {
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// The same in shared memory. All threads of a warp must call it together, with one address.
template <typename T>
__device__ T* KeptShared(T* pointer) {
  auto const address = static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
  return static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kFullWarp, address, 0)));
}

struct LaunchShape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
};

/// `Launch`, with the address of each argument.
void LaunchUntyped(Stream const& gpu, void const* kernel, LaunchShape shape, void** arguments);

/// Queues `kernel` on `gpu`, which must be current. An empty grid does nothing.
template <typename... Parameters>
void Launch(Stream const& gpu, void (*kernel)(Parameters...), LaunchShape shape,
            std::type_identity_t<Parameters>... arguments) {
  std::array<void*, sizeof...(Parameters)> addresses{&arguments...};
  LaunchUntyped(gpu, reinterpret_cast<void const*>(kernel), shape, addresses.data());
}

/// Calls `release` with `gpu` current. It is for destructors, which also run in forked children and
/// while CUDA is unloading.
template <typename Release>
void ReleaseQuietly(Stream& gpu, Release const& release) noexcept {
  try {
    StreamScope const scope{gpu};
    release();
  } catch (std::exception const&) {
    // Nothing is left to release in either case.
  }
}

}  // namespace shardwood

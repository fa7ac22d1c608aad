// What CUDA-only code needs from a GPU: its streams, its properties and checked launches.
#pragma once

#include <cuda_runtime.h>

#include <memory>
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

struct LaunchShape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
};

/// Queues `kernel` on `gpu`, which must be current. An empty grid does nothing.
template <typename... Parameters, typename... Arguments>
void Launch(Stream const& gpu, void (*kernel)(Parameters...), LaunchShape shape,
            Arguments&&... arguments) {
  auto* const cuda_stream = CudaStreamOf(gpu);
  if (shape.blocks.x == 0 || shape.blocks.y == 0 || shape.blocks.z == 0) return;
  FaultPoint("launch");
  auto const properties = PropertiesOf(gpu);
  if (shape.shared_bytes > properties.shared_bytes_per_block) {
    Fail("A kernel needs ", shape.shared_bytes, " bytes of shared memory, more than ", gpu.Name(),
         " has.");
  }
  if (shape.shared_bytes > 32 << 10) {
    // Always the most there is: another thread may be about to launch this kernel with more.
    cudaFuncAttributes attributes{};
    SHARDWOOD_CUDA_CHECK(cudaFuncGetAttributes(&attributes, kernel));
    if (attributes.maxDynamicSharedSizeBytes < shape.shared_bytes) {
      SHARDWOOD_CUDA_CHECK(cudaFuncSetAttribute(
          kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
          properties.shared_bytes_per_block - static_cast<int>(attributes.sharedSizeBytes)));
    }
  }
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t const config{.gridDim = shape.blocks,
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes),
                                  .stream = cuda_stream,
                                  .attrs = &early,
                                  .numAttrs = properties.launches_early ? 1U : 0U};
  CheckCuda(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...), "a launch");
}

}  // namespace shardwood

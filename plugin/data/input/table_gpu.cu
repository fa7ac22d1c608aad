// The CUDA calls behind `WaitForTables`.
#include "data/input/table.h"
#include "runtime/error.h"
#include "runtime/gpu.cuh"

namespace shardwood::gpu {

void CheckOwnership(Stream& stream, void const* pointer, char const* what) {
  cudaPointerAttributes attributes{};
  SHARDWOOD_CUDA_CHECK(cudaPointerGetAttributes(&attributes, pointer));
  if (attributes.type == cudaMemoryTypeManaged) return;
  if (attributes.type != cudaMemoryTypeDevice) Fail(what, " is not in GPU memory.");
  if (attributes.device != PropertiesOf(stream).physical_ordinal) {
    Fail(what, " is on GPU ", attributes.device, ", but the result is on ", stream.Name(),
         ". Put all arrays of one call on one GPU.");
  }
}

void WaitForStream(Stream& stream, std::int64_t cuda_stream) {
  // The CUDA array interface calls the two default streams 1 and 2, which are also CUDA's own
  // handles for them. For an array that names no stream, we wait for the legacy default stream.
  OrderStreams(cuda_stream == 0 ? cudaStreamLegacy : reinterpret_cast<cudaStream_t>(cuda_stream),
               CudaStreamOf(stream));
}

}  // namespace shardwood::gpu

#include "predict/pipeline/device_rows.h"
#include "runtime/error.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {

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
  // The interface's 1 and 2 are CUDA's own handles for the two default streams.
  OrderStreams(stream == 0 ? cudaStreamLegacy : reinterpret_cast<cudaStream_t>(cuda_stream),
               CudaStreamOf(stream));
}

}  // namespace shardwood::predict::gpu

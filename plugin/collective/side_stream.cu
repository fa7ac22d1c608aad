#include "collective/side_stream.h"

#if SHARDWOOD_CUDA
#include "runtime/gpu.cuh"
#endif

namespace shardwood {

CUstream_st* ForkSideStream([[maybe_unused]] Stream& current) {
#if SHARDWOOD_CUDA
  if (current.IsGpu()) {
    OrderStreams(CudaStreamOf(current), SideStreamOf(current));
    return SideStreamOf(current);
  }
#endif
  return nullptr;
}

void JoinSideStream([[maybe_unused]] Stream& current) {
#if SHARDWOOD_CUDA
  if (current.IsGpu()) OrderStreams(SideStreamOf(current), CudaStreamOf(current));
#endif
}

}  // namespace shardwood

// The events of gpu.cuh.
#include "runtime/gpu.cuh"

namespace shardwood {

void OrderStreams(cudaStream_t earlier, cudaStream_t later) {
  SHARDWOOD_CUDA_CHECK(cudaStreamWaitEvent(later, Event{earlier}.Get()));
}

Event::Event(cudaStream_t cuda_stream) {
  cudaEvent_t event = nullptr;
  SHARDWOOD_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  event_.reset(event);
  SHARDWOOD_CUDA_CHECK(cudaEventRecord(event, cuda_stream));
}

void Event::Await(Stream const& gpu) const {
  AwaitOrTimeOut(gpu, [&] {
    auto const status = cudaEventQuery(Get());
    if (status != cudaErrorNotReady) CheckCuda(status, "queued work");
    return status == cudaSuccess;
  });
}

}  // namespace shardwood

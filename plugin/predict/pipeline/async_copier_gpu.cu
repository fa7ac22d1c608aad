// The GPU's `AsyncCopier`. Uploads use a second CUDA stream, so that they overlap with kernels.
#include <exception>

#include "predict/pipeline/async_copier.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {
namespace {

class GpuCopier final : public AsyncCopier {
 public:
  explicit GpuCopier(Stream& gpu) : gpu_{gpu} {
    // Allocations are stream-ordered, so the side stream must wait for those queued so far.
    OrderStreams(CudaStreamOf(gpu), SideStreamOf(gpu));
  }
  GpuCopier(GpuCopier const&) = delete;
  GpuCopier& operator=(GpuCopier const&) = delete;

  /// If an error has left copies in flight, this waits for them, because their memory is freed
  /// next.
  ~GpuCopier() override {
    try {
      StreamScope const scope{gpu_};
      downloaded_ = {};
      if (!in_flight_) return;
      OrderStreams(SideStreamOf(gpu_), CudaStreamOf(gpu_));
      gpu_.Synchronize();
    } catch (std::exception const&) {
      // A destructor must not throw, and the first error is already on its way to the caller.
    }
  }

  void StartUpload(void* to, void const* staged, std::size_t bytes) override {
    if (bytes == 0) return;
    FaultPoint("copy");
    in_flight_ = true;
    auto* const side = SideStreamOf(gpu_);
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, staged, bytes, cudaMemcpyHostToDevice, side));
    OrderStreams(side, CudaStreamOf(gpu_));
  }

  void StartDownload(void* staged, void const* from, std::size_t bytes) override {
    FaultPoint("copy");
    in_flight_ = true;
    auto* const stream = CudaStreamOf(gpu_);
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(staged, from, bytes, cudaMemcpyDeviceToHost, stream));
    downloaded_ = Event{stream};
  }

  void Wait() override {
    StreamScope const scope{gpu_};
    downloaded_.Await(gpu_);
    in_flight_ = false;
  }

 private:
  Stream& gpu_;
  Event downloaded_;
  bool in_flight_ = false;
};

}  // namespace

std::unique_ptr<AsyncCopier> MakeAsyncCopier(Stream& stream) {
  return std::make_unique<GpuCopier>(stream);
}

}  // namespace shardwood::predict::gpu

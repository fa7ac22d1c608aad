#include <exception>

#include "predict/pipeline/async_copier.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {
namespace {

class GpuCopier final : public AsyncCopier {
 public:
  explicit GpuCopier(Stream& gpu) : gpu_{gpu} {
    OrderStreams(CudaStreamOf(gpu), SideStreamOf(gpu));  // Allocations are queued too.
  }
  GpuCopier(GpuCopier const&) = delete;
  GpuCopier& operator=(GpuCopier const&) = delete;

  ~GpuCopier() override {
    try {
      StreamScope const scope{gpu_};
      fetched_ = {};
      if (!under_way_) return;
      OrderStreams(SideStreamOf(gpu_), CudaStreamOf(gpu_));
      gpu_.Synchronize();
    } catch (std::exception const&) {
      // The error that left the copies under way is being reported.
    }
  }

  void Send(void* to, void const* staged, std::size_t bytes) override {
    if (bytes == 0) return;
    FaultPoint("copy");
    under_way_ = true;
    auto* const side = SideStreamOf(gpu_);
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, staged, bytes, cudaMemcpyHostToDevice, side));
    OrderStreams(side, CudaStreamOf(gpu_));
  }

  void Fetch(void* staged, void const* from, std::size_t bytes) override {
    FaultPoint("copy");
    under_way_ = true;
    auto* const stream = CudaStreamOf(gpu_);
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(staged, from, bytes, cudaMemcpyDeviceToHost, stream));
    fetched_ = Event{stream};
  }

  void Wait() override {
    StreamScope const scope{gpu_};
    fetched_.Await(gpu_);
    under_way_ = false;
  }

 private:
  Stream& gpu_;
  Event fetched_;
  bool under_way_ = false;
};

}  // namespace

std::unique_ptr<AsyncCopier> MakeCourier(Stream& stream) {
  return std::make_unique<GpuCopier>(stream);
}

}  // namespace shardwood::predict::gpu

#include "predict/pipeline/async_copier.h"

namespace shardwood::predict {
namespace {

class CpuCourier final : public Courier {
 public:
  explicit CpuCourier(Device& cpu) : cpu_{cpu} {}

  void Send(void* to, void const* staged, std::size_t bytes) override {
    cpu_.Upload(to, staged, bytes);
  }
  void Fetch(void* staged, void const* from, std::size_t bytes) override {
    cpu_.Download(staged, from, bytes);
  }
  void Wait() override {}

 private:
  Device& cpu_;
};

}  // namespace

std::unique_ptr<Courier> MakeCourier(Device& device) {
#if SHARDWOOD_CUDA
  if (device.IsGpu()) return gpu::MakeCourier(device);
#endif
  return std::make_unique<CpuCourier>(device);
}

}  // namespace shardwood::predict

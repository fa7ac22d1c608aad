#include "predict/pipeline/async_copier.h"

namespace shardwood::predict {
namespace {

/// The CPU copies at once, so there is nothing to wait for.
class CpuCopier final : public AsyncCopier {
 public:
  explicit CpuCopier(Stream& cpu) : cpu_{cpu} {}

  void StartUpload(void* to, void const* staged, std::size_t bytes) override {
    cpu_.Upload(to, staged, bytes);
  }
  void StartDownload(void* staged, void const* from, std::size_t bytes) override {
    cpu_.Download(staged, from, bytes);
  }
  void Wait() override {}

 private:
  Stream& cpu_;
};

}  // namespace

std::unique_ptr<AsyncCopier> MakeAsyncCopier(Stream& stream) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::MakeAsyncCopier(stream);
#endif
  return std::make_unique<CpuCopier>(stream);
}

}  // namespace shardwood::predict

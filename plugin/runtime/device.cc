#include "runtime/device.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/device_gpu.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

thread_local Device* current_device = nullptr;

class CpuDevice final : public Device {
 public:
  CpuDevice(int index, Device const* twin) : Device{false, index, twin} {}

  void Fill(void* to, int byte, std::size_t bytes) override {
    ParallelRanges(bytes, std::size_t{1} << 18, [&](std::size_t begin, std::size_t end) {
      std::memset(static_cast<char*>(to) + begin, byte, end - begin);
    });
  }
  void Upload(void* to, void const* from, std::size_t bytes) override { Copy(to, from, bytes); }
  void Download(void* to, void const* from, std::size_t bytes) override { Copy(to, from, bytes); }
  std::function<StagingMemory()> StartDownload(void const* from, std::size_t bytes) override {
    auto copy = AllocateStaging(bytes);
    Copy(copy.get(), from, bytes);
    return [copy] { return copy; };
  }
  void CopyFrom(Device&, void* to, void const* from, std::size_t bytes) override {
    Copy(to, from, bytes);
  }
  StagingMemory AllocateStaging(std::size_t bytes) override {
    return {static_cast<std::byte*>(Allocate(bytes)),
            [this, bytes](std::byte* memory) { Free(memory, bytes); }};
  }

 private:
  static void Copy(void* to, void const* from, std::size_t bytes) {
    FaultPoint("copy");
    ParallelCopy(to, from, bytes);
  }
  void* TryAllocate(std::size_t bytes, bool /*on_host*/) override {
    constexpr std::size_t kCacheLine = 64;
    return std::aligned_alloc(kCacheLine, RoundUp(bytes, kCacheLine));
  }
  bool Release(void* memory) noexcept override {
    std::free(memory);
    return false;
  }
};

struct Registry {
  std::mutex mutex;
  std::map<std::tuple<bool, int, Device const*>, std::unique_ptr<Device>> devices;
};

// Never destroyed: Python may free a DMatrix after the static destructors have run.
Registry& Devices() {
  static auto* const registry = new Registry;
  return *registry;
}

Device& FindOrMake(bool is_gpu, int ordinal, Device const* twin) {
  std::scoped_lock const lock{Devices().mutex};
  auto& device = Devices().devices[{is_gpu, ordinal, twin}];
  if (!device)
    device = is_gpu ? MakeGpuDevice(ordinal, twin) : std::make_unique<CpuDevice>(ordinal, twin);
  return *device;
}

}  // namespace

Device& Device::Cpu(int index) { return FindOrMake(false, index, nullptr); }

Device& Device::Gpu(int ordinal) {
  auto const n_visible = VisibleGpus();
  if (n_visible == 0) Fail("Shardwood cannot use GPU ", ordinal, ": ", WhyNoGpu(), ".");
  if (ordinal < 0 || ordinal >= n_visible) {
    Fail("Shardwood cannot use GPU ", ordinal, ": this process sees ", n_visible,
         " GPU(s). Choose a lower ordinal or check CUDA_VISIBLE_DEVICES.");
  }
  return FindOrMake(true, ordinal, nullptr);
}

Device& Device::SpillDevice() const { return FindOrMake(is_gpu_, ordinal_, this); }

std::string Device::Name() const { return is_gpu_ ? "cuda:" + std::to_string(ordinal_) : "cpu"; }

void Device::CheckCurrent(char const* what) const {
  if (current_device == this) return;
  Fail("Shardwood used ", what, " of ", Name(), " while ",
       current_device != nullptr ? current_device->Name() : "no device",
       " was current. This is a bug in Shardwood.");
}

void Device::BeginCpuLaunch() const {
  CheckCurrent("a launch");
  FaultPoint("launch");
}

void* Device::Allocate(std::size_t bytes, Contents contents) {
  if (bytes == 0) return nullptr;
  bool in_gpu = is_gpu_ && !(is_spill_ && contents == Contents::kRows);
  auto const limit = CurrentLimits().gpu_bytes;
  if (in_gpu && held_->fetch_add(bytes) + bytes > limit && limit > 0) {
    *held_ -= bytes;
    in_gpu = false;
  }
  void* memory = nullptr;
  try {
    if (!CountDown(Switch::kFailAfter)) memory = TryAllocate(bytes, !in_gpu);
    if (memory == nullptr) {
      Fail("Out of memory on ", in_gpu || !is_gpu_ ? "" : "the host, for ", Name(),
           ": Shardwood needed another ", bytes, " bytes, and holds ", GetStat(Stat::kBytesHeld),
           " on all devices. ",
           in_gpu ? "Raise n_gpus, set max_gpu_memory to stream from the host, free" : "Free",
           " the DMatrix objects that you no longer need, or lower max_bin.");
    }
  } catch (Error const&) {
    if (in_gpu) *held_ -= bytes;
    throw;
  }
  auto const amount = static_cast<std::int64_t>(bytes);
  RaiseStat(Stat::kPeakBytesHeld, AddStat(Stat::kBytesHeld, amount));
  if (in_gpu) RaiseStat(Stat::kPeakGpuBytesHeld, AddStat(Stat::kGpuBytesHeld, amount));
  return memory;
}

void Device::Free(void* memory, std::size_t bytes) noexcept {
  if (memory == nullptr) return;
  AddStat(Stat::kBytesHeld, -static_cast<std::int64_t>(bytes));
  if (!Release(memory)) return;
  *held_ -= bytes;
  AddStat(Stat::kGpuBytesHeld, -static_cast<std::int64_t>(bytes));
}

StreamScope::StreamScope(Device& device) : device_{device}, outer_{current_device} {
  if (outer_ != &device_) outer_context_ = device_.Enter();
  current_device = &device_;
}

StreamScope::~StreamScope() {
  if (outer_ != &device_) device_.Leave(outer_context_);
  current_device = outer_;
}

void CopyBetween(Device& target, void* to, Device& source, void const* from, std::size_t bytes) {
  if (target.IsGpu() == source.IsGpu()) {
    target.CopyFrom(source, to, from, bytes);
  } else if (target.IsGpu()) {
    target.Upload(to, from, bytes);
  } else {
    source.Download(to, from, bytes);
  }
}

void TrimDevices() noexcept {
  std::unique_lock lock{Devices().mutex};
  for (auto const& [key, device] : Devices().devices) {
    if (!device) continue;
    // Trimming waits for the GPU. The map only grows, so its iterators survive the gap.
    lock.unlock();
    device->Trim();
    lock.lock();
  }
}

void AwaitOrTimeOut(Device const& device, std::function<bool()> const& done) {
  using Seconds = std::chrono::duration<double>;
  constexpr Seconds kSpin{0.05};
  auto const start = std::chrono::steady_clock::now();
  while (!done()) {
    Seconds const waited = std::chrono::steady_clock::now() - start;
    if (waited.count() > CurrentLimits().timeout_seconds) {
      Fail("Shardwood timed out after ", CurrentLimits().timeout_seconds, " s of waiting for ",
           device.Name(), ". If the job is only slow, raise shard_timeout.");
    }
    if (waited > kSpin) std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
}

#if !SHARDWOOD_CUDA
int VisibleGpus() { return 0; }
std::string WhyNoGpu() { return "it was built without CUDA, since no nvcc was found"; }
std::unique_ptr<Device> MakeGpuDevice(int, Device const*) { Fail(WhyNoGpu()); }
#endif

}  // namespace shardwood

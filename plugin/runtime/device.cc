#include "runtime/device.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "runtime/back_ends.h"
#include "runtime/error.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::tuple<bool, int, Device const*>, std::unique_ptr<Device>> devices;
};

// Never destroyed: Python may free a DMatrix after the static destructors have run.
Registry& Devices() {
  static auto* const registry = new Registry;
  return *registry;
}

Device& FindOrMake(bool is_gpu, int ordinal, Device const* spills_for) {
  std::scoped_lock const lock{Devices().mutex};
  auto& device = Devices().devices[{is_gpu, ordinal, spills_for}];
  if (!device) {
    device = is_gpu ? MakeGpuDevice(ordinal, spills_for) : MakeCpuDevice(ordinal, spills_for);
  }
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

std::size_t Device::FreeBytes() {
  auto const free = QueryFreeBytes();
  auto const pretended = static_cast<std::size_t>(GetSwitch(Switch::kSmallDevice));
  if (pretended == 0 || ordinal_ != 1) return free;
  return std::min(free, pretended - std::min(pretended, HeldBytes()));
}

#if !SHARDWOOD_CUDA
PeerLink LinkBetween(int, int) { Fail(WhyNoGpu()); }
int VisibleGpus() { return 0; }
std::string WhyNoGpu() { return "it was built without CUDA, since no nvcc was found"; }
std::unique_ptr<Device> MakeGpuDevice(int, Device const*) { Fail(WhyNoGpu()); }
#endif

}  // namespace shardwood

// Finds the GPUs, and sets up each one on first use.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>

#include "runtime/back_ends.h"
#include "runtime/error.h"
#include "runtime/gpu_device.cuh"
#include "runtime/threads.h"

namespace shardwood {
namespace {

struct GpuCount {
  int n_gpus = 0;
  cudaError_t status = cudaSuccess;
};

/// Whether starting CUDA would kill this process. The driver crashes in a forked child if the
/// parent had tried to start it and found no GPU. The plain xgboost wheels always try, and no call
/// of CUDA's reveals that, so a second child is sent ahead.
bool StartingCudaCrashes() {
  if (!IsForkedChild() || dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) == nullptr) return false;
  auto const scout = fork();
  if (scout == 0) {
    // Its crash must leave neither a report nor a core file.
    prctl(PR_SET_DUMPABLE, 0);
    for (int const signal : {SIGSEGV, SIGBUS, SIGABRT}) std::signal(signal, SIG_DFL);
    int n_gpus = 0;
    cudaGetDeviceCount(&n_gpus);
    _exit(0);
  }
  int status = 0;
  return scout > 0 && TEMP_FAILURE_RETRY(waitpid(scout, &status, 0)) == scout &&
         WIFSIGNALED(status);
}

GpuCount const& PhysicalGpus() {
  static GpuCount const count = [] {
    if (StartingCudaCrashes()) return GpuCount{0, cudaErrorInitializationError};
    GpuCount result;
    result.status = cudaGetDeviceCount(&result.n_gpus);
    if (result.status != cudaSuccess) result.n_gpus = 0;
    return result;
  }();
  return count;
}

/// Set once CUDA has started. A child forked after that cannot use it.
std::atomic<bool> started_in_parent{false};

void CheckNotForked() {
  if (!IsForkedChild() || !started_in_parent) return;
  Fail("Shardwood cannot use a GPU in a process that was forked after CUDA had started. Use ",
       "multiprocessing's 'spawn' start method, or set n_gpus=0 in the child.");
}

template <typename Function>
Function* DriverFunction(char const* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  SHARDWOOD_CUDA_CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
#else
  SHARDWOOD_CUDA_CHECK(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(function);
}

int PhysicalOrdinal(int ordinal) { return GetSwitch(Switch::kLogicalGpus) > 0 ? 0 : ordinal; }

/// Tells which of the build's architectures a GPU runs.
__global__ void ProbeKernel() {}

}  // namespace

/// Selects the GPU for calls that need no stream.
class GpuDevice::Scope {
 public:
  explicit Scope(GpuDevice const& device) : device_{device}, outer_{device.Enter()} {}
  Scope(Scope const&) = delete;
  Scope& operator=(Scope const&) = delete;
  ~Scope() { device_.Leave(outer_); }

 private:
  GpuDevice const& device_;
  CUcontext outer_;
};

GpuDevice::GpuDevice(int ordinal, Device const* spills_for)
    : Device{true, ordinal, spills_for},
      get_context_{DriverFunction<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")},
      set_context_{DriverFunction<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent")} {
  auto const physical = PhysicalOrdinal(ordinal);
  auto const attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    SHARDWOOD_CUDA_CHECK(cudaDeviceGetAttribute(&value, which, physical));
    return value;
  };
  properties = {physical, attribute(cudaDevAttrMultiProcessorCount),
                attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)};
  Scope const scope{*this};
  cudaFuncAttributes probe{};
  SHARDWOOD_CUDA_CHECK(cudaFuncGetAttributes(&probe, ProbeKernel));
  properties.launches_early = probe.ptxVersion >= 90;
  if (attribute(cudaDevAttrMemoryPoolsSupported) != 0) CreatePool();
}

void GpuDevice::CreatePool() {
  cudaMemPoolProps kind{};
  kind.allocType = cudaMemAllocationTypePinned;
  kind.location = {cudaMemLocationTypeDevice, properties.physical_ordinal};
  SHARDWOOD_CUDA_CHECK(cudaMemPoolCreate(&pool, &kind));
  auto keep = UINT64_MAX;  // Freed memory stays in the pool until `Stream::Trim`.
  SHARDWOOD_CUDA_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  // CUDA would otherwise make one booster's stream wait for another's, to reuse what that has
  // freed.
  int may_wait = 0;
  SHARDWOOD_CUDA_CHECK(
      cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &may_wait));
}

std::size_t GpuDevice::QueryFreeBytes() {
  Scope const scope{*this};
  std::size_t free = 0;
  std::size_t total = 0;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  SHARDWOOD_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  if (pool == nullptr) return free;
  SHARDWOOD_CUDA_CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
  SHARDWOOD_CUDA_CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  return free + (reserved - std::min(reserved, used));
}

CUcontext GpuDevice::Enter() const {
  CheckNotForked();
  CUcontext outer = nullptr;
  get_context_(&outer);
  SHARDWOOD_CUDA_CHECK(cudaSetDevice(properties.physical_ordinal));
  return outer;
}

bool GpuDevice::OpenTo(GpuDevice const& reader) {
  auto const physical = reader.properties.physical_ordinal;
  if (physical == properties.physical_ordinal) return true;
  std::scoped_lock const lock{mutex_};
  auto const [is_open, is_new] = is_open_to_.try_emplace(physical, false);
  if (!is_new) return is_open->second;
  if (pool == nullptr || LinkBetween(reader.Ordinal(), Ordinal()) == PeerLink::kThroughHost) {
    return false;
  }
  cudaMemAccessDesc const access{{cudaMemLocationTypeDevice, physical},
                                 cudaMemAccessFlagsProtReadWrite};
  auto const status = cudaMemPoolSetAccess(pool, &access, 1);
  if (status == cudaErrorTooManyPeers) {  // PCIe allows eight.
    cudaGetLastError();
    return false;
  }
  CheckCuda(status, "cudaMemPoolSetAccess");
  return is_open->second = true;
}

void GpuDevice::NoteOrigin(void* memory, Origin origin) {
  std::scoped_lock const lock{mutex_};
  outside_pool_[memory] = origin;
}

Origin GpuDevice::TakeOrigin(void* memory) noexcept {
  std::scoped_lock const lock{mutex_};
  auto const entry = outside_pool_.extract(memory);
  return entry ? entry.mapped() : Origin::kPool;
}

std::unique_ptr<Stream> GpuDevice::MakeStream(ExecutionContext& context) {
  Scope const scope{*this};
  return MakeGpuStream(*this, context);
}

int VisibleGpus() {
  CheckNotForked();
  if (PhysicalGpus().n_gpus == 0) return 0;
  if (!IsForkedChild()) started_in_parent = true;
  return static_cast<int>(GetSwitchOr(Switch::kLogicalGpus, PhysicalGpus().n_gpus));
}

PeerLink LinkBetween(int ordinal, int other_ordinal) {
  if (GetSwitch(Switch::kNoPeerAccess) > 0) return PeerLink::kThroughHost;
  auto const one = PhysicalOrdinal(ordinal);
  auto const other = PhysicalOrdinal(other_ordinal);
  if (one == other) return PeerLink::kPciExpress;  // Logical GPUs stand for an ordinary machine.
  auto const has = [&](cudaDeviceP2PAttr which) {
    int value = 0;
    SHARDWOOD_CUDA_CHECK(cudaDeviceGetP2PAttribute(&value, which, one, other));
    return value != 0;
  };
  if (!has(cudaDevP2PAttrAccessSupported)) return PeerLink::kThroughHost;
  // CUDA does not name the link, but only NVLink carries all atomic operations.
  return has(cudaDevP2PAttrNativeAtomicSupported) ? PeerLink::kNvLink : PeerLink::kPciExpress;
}

std::string WhyNoGpu() {
  if (IsForkedChild() && PhysicalGpus().status == cudaErrorInitializationError) {
    return "this process was forked after CUDA had started, as a plain xgboost wheel starts it. To "
           "use a GPU, choose multiprocessing's 'spawn' start method";
  }
  if (PhysicalGpus().status == cudaErrorInsufficientDriver) {
    int version = 0;  // It stays 0 if there is no driver.
    cudaDriverGetVersion(&version);
    if (version == 0) return "this machine has no NVIDIA driver";
    return "the NVIDIA driver supports CUDA " + std::to_string(version / 1000) + "." +
           std::to_string(version % 1000 / 10) + ", and Shardwood was built with CUDA " +
           std::to_string(CUDART_VERSION / 1000) + ". Update the driver, or build with its CUDA";
  }
  return std::string{"CUDA found no GPU ("} + cudaGetErrorString(PhysicalGpus().status) + ")";
}

std::unique_ptr<Device> MakeGpuDevice(int ordinal, Device const* spills_for) {
  return std::make_unique<GpuDevice>(ordinal, spills_for);
}

void CheckCuda(cudaError_t status, char const* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Keeps it from being blamed on a later launch.
  Fail("CUDA failed in ", call, ": ", cudaGetErrorString(status), ".",
       status == cudaErrorNoKernelImageForDevice
           ? " Build Shardwood for this GPU, with CUDAARCHS set to its architecture."
           : "");
}

}  // namespace shardwood

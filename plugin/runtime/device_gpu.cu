#include <cuda.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/device_gpu.h"
#include "runtime/error.h"
#include "runtime/gpu.cuh"
#include "runtime/pinned_pool.cuh"
#include "runtime/threads.h"

namespace shardwood {
namespace {

struct Census {
  int n_gpus = 0;
  cudaError_t status = cudaSuccess;
};

Census const& PhysicalGpus() {
  static Census const census = [] {
    Census result;
    result.status = cudaGetDeviceCount(&result.n_gpus);
    if (result.status != cudaSuccess) result.n_gpus = 0;
    return result;
  }();
  return census;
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
  SHARDWOOD_CUDA_CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}

/// Tells which of the build's architectures a GPU runs.
__global__ void ProbeKernel() {}

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, Device const* twin) : Device{true, ordinal, twin} {
    auto const physical = GetSwitch(Switch::kLogicalGpus) > 0 ? 0 : ordinal;
    auto const attribute = [&](cudaDeviceAttr which) {
      int value = 0;
      SHARDWOOD_CUDA_CHECK(cudaDeviceGetAttribute(&value, which, physical));
      return value;
    };
    properties = {physical, attribute(cudaDevAttrMultiProcessorCount),
                  attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                  attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)};
    StreamScope const scope{*this};
    cudaFuncAttributes probe{};
    SHARDWOOD_CUDA_CHECK(cudaFuncGetAttributes(&probe, ProbeKernel));
    properties.launches_early = probe.ptxVersion >= 90;
    SHARDWOOD_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    SHARDWOOD_CUDA_CHECK(cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking));
    cudaMemPoolProps pool{};
    pool.allocType = cudaMemAllocationTypePinned;
    pool.location = {cudaMemLocationTypeDevice, physical};
    SHARDWOOD_CUDA_CHECK(cudaMemPoolCreate(&pool_, &pool));
    auto keep = UINT64_MAX;  // Until `Trim`.
    SHARDWOOD_CUDA_CHECK(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep));
  }

  void Trim() noexcept override {
    Quietly([&] {
      Event const event{stream};
      event.Await(*this);
      // The pool learns that its frees are complete from this call, and not from polling.
      cudaEventSynchronize(event.Get());
      cudaMemPoolTrimTo(pool_, 0);
    });
  }

  void Fill(void* to, int byte, std::size_t bytes) override {
    if (bytes == 0) return;
    StreamScope const scope{*this};
    FaultPoint("fill");
    SHARDWOOD_CUDA_CHECK(cudaMemsetAsync(to, byte, bytes, stream));
  }

  void Upload(void* to, void const* from, std::size_t bytes) override {
    if (bytes == 0) return;
    StreamScope const scope{*this};
    FaultPoint("copy");
    if (bytes <= 1 << 20) {  // CUDA stages these itself before it returns.
      SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
      return;
    }
    auto const chunk = std::min(bytes, kTransferChunk);
    std::array const staging{AllocateStaging(chunk), AllocateStaging(chunk)};
    for (std::size_t done = 0; done < bytes; done += chunk) {
      auto const size = std::min(chunk, bytes - done);
      auto* const block = staging[done / chunk % 2].get();
      ParallelCopy(block, static_cast<char const*>(from) + done, size);
      Synchronize();  // The other block is free from here on.
      SHARDWOOD_CUDA_CHECK(
          cudaMemcpyAsync(static_cast<char*>(to) + done, block, size, cudaMemcpyDefault, stream));
    }
    Synchronize();
  }

  void Download(void* to, void const* from, std::size_t bytes) override {
    if (bytes == 0) return;
    StreamScope const scope{*this};
    FaultPoint("copy");
    auto const chunk = std::min(bytes, kTransferChunk);
    std::array const staging{AllocateStaging(chunk),
                             bytes > chunk ? AllocateStaging(chunk) : nullptr};
    auto const fetch = [&](std::size_t offset) {
      SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(
          staging[offset / chunk % 2].get(), static_cast<char const*>(from) + offset,
          std::min(chunk, bytes - offset), cudaMemcpyDefault, stream));
    };
    fetch(0);
    for (std::size_t done = 0; done < bytes; done += chunk) {
      try {
        Synchronize();
      } catch (Error const&) {
        // The copy is still queued, so nobody else may get its target.
        new std::array{staging};
        throw;
      }
      if (done + chunk < bytes) fetch(done + chunk);
      ParallelCopy(static_cast<char*>(to) + done, staging[done / chunk % 2].get(),
                   std::min(chunk, bytes - done));
    }
  }

  std::function<StagingMemory()> StartDownload(void const* from, std::size_t bytes) override {
    StreamScope const scope{*this};
    FaultPoint("copy");
    auto const arrival = std::make_shared<Arrival>(*this, AllocateStaging(bytes));
    SHARDWOOD_CUDA_CHECK(
        cudaMemcpyAsync(arrival->staging.get(), from, bytes, cudaMemcpyDefault, stream));
    arrival->event = Event{stream};
    return [this, arrival] {
      StreamScope const scope{*this};
      if (arrival->event) arrival->event.Await(*this);
      arrival->event = {};
      return arrival->staging;
    };
  }

  void CopyFrom(Device& source, void* to, void const* from, std::size_t bytes) override {
    if (bytes == 0) return;
    StreamScope const scope{*this};
    FaultPoint("copy");
    auto& peer = static_cast<GpuDevice&>(source);
    peer.OpenTo(properties.physical_ordinal);
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  }

  void Prefetch(void* to, void const* from, std::size_t bytes) override {
    FaultPoint("copy");
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, SideStreamOf(*this)));
  }

  void JoinPrefetches() override {
    OrderStreams(SideStreamOf(*this), stream);
    OrderStreams(stream, side_stream);
  }

  std::size_t FreeBytes() override {
    StreamScope const scope{*this};
    std::size_t free = 0;
    std::size_t total = 0;
    std::uint64_t reserved = 0;
    std::uint64_t used = 0;
    SHARDWOOD_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    SHARDWOOD_CUDA_CHECK(
        cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &reserved));
    SHARDWOOD_CUDA_CHECK(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrUsedMemCurrent, &used));
    return free + (reserved - std::min(reserved, used));
  }

  void WaitFor(Device& other) override {
    if (&other == this || !other.IsGpu()) return;
    StreamScope const scope{other};
    OrderStreams(CudaStreamOf(other), stream);
  }

  void Synchronize() override {
    StreamScope const scope{*this};
    Event{stream}.Await(*this);
  }

  StagingMemory AllocateStaging(std::size_t bytes) override {
    StreamScope const scope{*this};
    FaultPoint("pinned allocation");
    return pinned_.Take(bytes);
  }

  GpuProperties properties{};
  cudaStream_t stream = nullptr;
  cudaStream_t side_stream = nullptr;

 private:
  /// A download, which is under way as long as it has its event.
  struct Arrival {
    Arrival(GpuDevice& device, StagingMemory staging)
        : device{device}, staging{std::move(staging)} {}
    Arrival(Arrival const&) = delete;
    Arrival& operator=(Arrival const&) = delete;

    ~Arrival() {
      if (!event) return;
      auto* const kept =
          new StagingMemory{staging};  // Nobody else may get it before the copy ends.
      device.Quietly([&] {
        std::exchange(event, {}).Await(device);
        delete kept;
      });
    }

    GpuDevice& device;
    StagingMemory staging;
    Event event;
  };

  /// For destructors, which also run in forked children and while CUDA is unloading.
  template <typename Work>
  void Quietly(Work const& work) noexcept {
    try {
      StreamScope const scope{*this};
      work();
    } catch (std::exception const&) {
      // Nothing is left to release in either case.
    }
  }

  /// Lets GPU `physical` read this one's memory. Without a link, CUDA stages copies on the host.
  void OpenTo(int physical) {
    std::scoped_lock const lock{mutex_};
    if (physical == properties.physical_ordinal || !peers_.insert(physical).second) return;
    int linked = 0;
    SHARDWOOD_CUDA_CHECK(cudaDeviceCanAccessPeer(&linked, physical, properties.physical_ordinal));
    cudaMemAccessDesc const access{{cudaMemLocationTypeDevice, physical},
                                   cudaMemAccessFlagsProtReadWrite};
    if (linked != 0) SHARDWOOD_CUDA_CHECK(cudaMemPoolSetAccess(pool_, &access, 1));
  }

  void* TryAllocate(std::size_t bytes, bool on_host) override {
    StreamScope const scope{*this};
    void* memory = nullptr;
    auto const status =
        on_host ? cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
                : cudaMallocFromPoolAsync(&memory, bytes, pool_, stream);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Clears it.
      return nullptr;
    }
    CheckCuda(status, "an allocation");
    if (on_host) {
      std::scoped_lock const lock{mutex_};
      on_host_.insert(memory);
    }
    return memory;
  }

  bool Release(void* memory) noexcept override {
    std::unique_lock lock{mutex_};
    bool const in_gpu = on_host_.erase(memory) == 0;
    lock.unlock();
    Quietly([&] {
      if (in_gpu) {
        cudaFreeAsync(memory, stream);
      } else {
        Synchronize();
        cudaFreeHost(memory);
      }
    });
    return in_gpu;
  }

  // The caller's state is saved as a driver context. Going back with `cudaSetDevice` would create
  // a context on GPU 0 for a caller that had none.
  void* Enter() override {
    CheckNotForked();
    CUcontext outer = nullptr;
    get_context_(&outer);
    SHARDWOOD_CUDA_CHECK(cudaSetDevice(properties.physical_ordinal));
    return outer;
  }

  void Leave(void* outer) noexcept override { set_context_(static_cast<CUcontext>(outer)); }

  decltype(&cuCtxGetCurrent) get_context_ =
      DriverFunction<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context_ =
      DriverFunction<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  cudaMemPool_t pool_ = nullptr;
  PinnedPool pinned_;
  std::mutex mutex_;
  std::set<int> peers_;
  std::set<void*> on_host_;
};

}  // namespace

int VisibleGpus() {
  CheckNotForked();
  if (PhysicalGpus().n_gpus == 0) return 0;
  if (!IsForkedChild()) started_in_parent = true;
  return static_cast<int>(GetSwitchOr(Switch::kLogicalGpus, PhysicalGpus().n_gpus));
}

std::string WhyNoGpu() {
  return std::string{"CUDA found no GPU ("} + cudaGetErrorString(PhysicalGpus().status) + ")";
}

std::unique_ptr<Device> MakeGpuDevice(int ordinal, Device const* twin) {
  return std::make_unique<GpuDevice>(ordinal, twin);
}

void CheckCuda(cudaError_t status, char const* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Keeps it from being blamed on a later launch.
  Fail("CUDA failed in ", call, ": ", cudaGetErrorString(status), ".",
       status == cudaErrorNoKernelImageForDevice
           ? " Build Shardwood for this GPU, with CUDAARCHS set to its architecture."
           : "");
}

GpuProperties PropertiesOf(Device const& gpu) {
  auto properties = static_cast<GpuDevice const&>(gpu).properties;
  if (auto const pretended = static_cast<int>(GetSwitch(Switch::kSharedBytes)); pretended > 0) {
    properties.shared_bytes_per_block = properties.shared_bytes_per_multiprocessor = pretended;
  }
  return properties;
}

cudaStream_t CudaStreamOf(Device const& gpu) {
  gpu.CheckCurrent("the stream");
  return static_cast<GpuDevice const&>(gpu).stream;
}

cudaStream_t SideStreamOf(Device const& gpu) {
  gpu.CheckCurrent("the side stream");
  return static_cast<GpuDevice const&>(gpu).side_stream;
}

}  // namespace shardwood

// A `Stream` on a GPU: two CUDA streams, and the copies and allocations that are queued on them.
#include <algorithm>
#include <array>
#include <utility>

#include "runtime/error.h"
#include "runtime/gpu_device.cuh"
#include "runtime/threads.h"

namespace shardwood {
namespace {

bool IsGpuMemory(void const* memory) {
  cudaPointerAttributes attributes{};
  SHARDWOOD_CUDA_CHECK(cudaPointerGetAttributes(&attributes, memory));
  return attributes.type == cudaMemoryTypeDevice;
}

class GpuStream final : public Stream {
 public:
  GpuStream(GpuDevice& device, ExecutionContext& context) : Stream{device, context}, gpu{device} {
    SHARDWOOD_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    // The higher priority lets NCCL's kernel start before a histogram's blocks fill the GPU.
    SHARDWOOD_CUDA_CHECK(cudaStreamCreateWithPriority(&side_stream, cudaStreamNonBlocking, -1));
    SHARDWOOD_CUDA_CHECK(cudaEventCreateWithFlags(&mark, cudaEventDisableTiming));
  }

  void Trim() noexcept override {
    ReleaseQuietly(*this, [&] {
      Event const event{stream};
      event.Await(*this);
      // The pool learns that its frees are complete from this call, and not from polling.
      cudaEventSynchronize(event.Get());
      if (gpu.pool != nullptr) cudaMemPoolTrimTo(gpu.pool, 0);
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
    // Two pinned blocks take turns: the CPU fills one while the GPU reads the other.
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
        // The copy is still queued, so its target is leaked: nobody else may get it.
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
    auto const download = std::make_shared<PendingDownload>(*this, AllocateStaging(bytes));
    SHARDWOOD_CUDA_CHECK(
        cudaMemcpyAsync(download->staging.get(), from, bytes, cudaMemcpyDefault, stream));
    download->event = Event{stream};
    return [this, download] {
      StreamScope const scope{*this};
      if (download->event) download->event.Await(*this);
      download->event = {};
      return download->staging;
    };
  }

  void Prefetch(void* to, void const* from, std::size_t bytes) override {
    FaultPoint("copy");
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, SideStreamOf(*this)));
  }

  void JoinPrefetches() override {
    OrderStreams(SideStreamOf(*this), stream);
    OrderStreams(stream, side_stream);
  }

  void WaitFor(Stream& other) override {
    if (&other == this || !other.IsGpu()) return;
    StreamScope const scope{other};
    OrderStreams(CudaStreamOf(other), stream);
  }

  void Mark() override {
    StreamScope const scope{*this};
    SHARDWOOD_CUDA_CHECK(cudaEventRecord(mark, stream));
  }

  void WaitForMarkOf(Stream& other) override {
    if (!other.IsGpu()) return;
    StreamScope const scope{*this};
    SHARDWOOD_CUDA_CHECK(cudaStreamWaitEvent(stream, static_cast<GpuStream&>(other).mark));
  }

  void Synchronize() override {
    StreamScope const scope{*this};
    Event{stream}.Await(*this);
  }

  StagingMemory AllocateStaging(std::size_t bytes) override {
    StreamScope const scope{*this};
    FaultPoint("pinned allocation");
    return gpu.pinned.Take(bytes);
  }

  GpuDevice& gpu;
  cudaStream_t stream = nullptr;
  cudaStream_t side_stream = nullptr;
  cudaEvent_t mark = nullptr;

 private:
  /// A download, which is under way as long as it has its event.
  struct PendingDownload {
    PendingDownload(GpuStream& owner, StagingMemory staging)
        : owner{owner}, staging{std::move(staging)} {}
    PendingDownload(PendingDownload const&) = delete;
    PendingDownload& operator=(PendingDownload const&) = delete;

    ~PendingDownload() {
      if (!event) return;
      // Nobody else may get the memory before the copy ends. If the wait fails, it is leaked.
      auto* const kept = new StagingMemory{staging};
      ReleaseQuietly(owner, [&] {
        std::exchange(event, {}).Await(owner);
        delete kept;
      });
    }

    GpuStream& owner;
    StagingMemory staging;
    Event event;
  };

  void CopyWithin(void* to, void const* from, std::size_t bytes) override {
    StreamScope const scope{*this};
    FaultPoint("copy");
    SHARDWOOD_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  }

  void CopyFromPeer(Stream& source, void* to, void const* from, std::size_t bytes) override {
    StreamScope const scope{*this};
    auto& peer = static_cast<GpuStream&>(source);
    // Either side may have its buffer in pinned host memory. The other GPU then does the copy.
    if (!IsGpuMemory(from)) return CopyWithin(to, from, bytes);
    if (!IsGpuMemory(to)) {
      peer.WaitFor(*this);
      peer.CopyWithin(to, from, bytes);
      return WaitFor(peer);
    }
    FaultPoint("copy");
    peer.gpu.OpenTo(gpu);
    // Unlike cudaMemcpyAsync, this also copies a pool's memory between GPUs without peer access.
    SHARDWOOD_CUDA_CHECK(cudaMemcpyPeerAsync(to, gpu.properties.physical_ordinal, from,
                                             peer.gpu.properties.physical_ordinal, bytes, stream));
  }

  bool MapPeer(Stream& peer) override {
    StreamScope const scope{*this};
    return GetSwitch(Switch::kNoMemoryPools) == 0 && static_cast<GpuStream&>(peer).gpu.OpenTo(gpu);
  }

  void* TryAllocate(std::size_t bytes, bool on_host) override {
    StreamScope const scope{*this};
    bool const has_pool = gpu.pool != nullptr && GetSwitch(Switch::kNoMemoryPools) == 0;
    void* memory = nullptr;
    auto const status =
        on_host    ? cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
        : has_pool ? cudaMallocFromPoolAsync(&memory, bytes, gpu.pool, stream)
                   : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Clears it.
      return nullptr;
    }
    CheckCuda(status, "an allocation");
    if (on_host || !has_pool) {
      gpu.NoteOrigin(memory, on_host ? Origin::kPinnedHost : Origin::kCudaMalloc);
    }
    return memory;
  }

  bool Release(void* memory) noexcept override {
    auto const origin = gpu.TakeOrigin(memory);
    ReleaseQuietly(*this, [&] {
      if (origin == Origin::kPool) return cudaFreeAsync(memory, stream);
      Synchronize();  // Only a pool frees in the order of a stream.
      return origin == Origin::kPinnedHost ? cudaFreeHost(memory) : cudaFree(memory);
    });
    return origin != Origin::kPinnedHost;
  }

  void* Enter() override { return gpu.Enter(); }
  void Leave(void* outer) noexcept override { gpu.Leave(static_cast<CUcontext>(outer)); }
};

}  // namespace

std::unique_ptr<Stream> MakeGpuStream(GpuDevice& device, ExecutionContext& context) {
  return std::make_unique<GpuStream>(device, context);
}

GpuProperties PropertiesOf(Stream const& gpu) {
  auto properties = static_cast<GpuStream const&>(gpu).gpu.properties;
  if (auto const pretended = static_cast<int>(GetSwitch(Switch::kSharedBytes)); pretended > 0) {
    properties.shared_bytes_per_block = properties.shared_bytes_per_multiprocessor = pretended;
  }
  return properties;
}

cudaStream_t CudaStreamOf(Stream const& gpu) {
  gpu.CheckCurrent("the stream");
  return static_cast<GpuStream const&>(gpu).stream;
}

cudaStream_t SideStreamOf(Stream const& gpu) {
  gpu.CheckCurrent("the side stream");
  return static_cast<GpuStream const&>(gpu).side_stream;
}

}  // namespace shardwood

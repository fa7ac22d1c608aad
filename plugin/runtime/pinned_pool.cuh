// Pinned host memory, through which large copies to and from a GPU pass.
#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "runtime/gpu.cuh"

namespace shardwood {

/// Pinned blocks are slow to make, so those up to `kTransferChunk` are kept for the next call.
class PinnedPool {
 public:
  StagingMemory Take(std::size_t bytes) {
    if (bytes <= kTransferChunk) bytes = std::bit_ceil(std::max<std::size_t>(bytes, 1 << 16));
    void* memory = nullptr;
    {
      std::scoped_lock const lock{mutex_};
      if (auto const found = idle_.find(bytes); found != idle_.end()) {
        memory = idle_.extract(found).mapped();
      }
    }
    if (memory == nullptr) {
      SHARDWOOD_CUDA_CHECK(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable));
    }
    return {static_cast<std::byte*>(memory),
            [this, bytes](std::byte* block) { Put(block, bytes); }};
  }

 private:
  void Put(void* memory, std::size_t bytes) {
    constexpr std::size_t kMostIdle = 8;
    std::unique_lock lock{mutex_};
    if (bytes <= kTransferChunk && idle_.count(bytes) < kMostIdle) {
      idle_.emplace(bytes, memory);
    } else {
      lock.unlock();
      cudaFreeHost(memory);
    }
  }

  std::mutex mutex_;
  std::multimap<std::size_t, void*> idle_;
};

}  // namespace shardwood

// The CPU as a device. Its streams do their work at once.
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "runtime/back_ends.h"
#include "runtime/stream.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

class CpuStream final : public Stream {
 public:
  CpuStream(Device& device, ExecutionContext& context) : Stream{device, context} {}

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
  StagingMemory AllocateStaging(std::size_t bytes) override {
    return {static_cast<std::byte*>(Allocate(bytes)),
            [this, bytes](std::byte* memory) { Free(memory, bytes); }};
  }

 private:
  static void Copy(void* to, void const* from, std::size_t bytes) {
    FaultPoint("copy");
    ParallelCopy(to, from, bytes);
  }
  void CopyWithin(void* to, void const* from, std::size_t bytes) override { Copy(to, from, bytes); }
  /// Starts on a cache line. The byte before it says how far that is into the block from `malloc`.
  ///
  /// glibc's `aligned_alloc` cannot reuse a freed block of the same size once its neighbours are
  /// taken. With it, a process would grow by a round's scratch in every round.
  void* TryAllocate(std::size_t bytes, bool /*on_host*/) override {
    constexpr std::size_t kCacheLine = 64;
    auto* const block =
        static_cast<std::uint8_t*>(std::malloc(RoundUp(bytes, kCacheLine) + kCacheLine));
    if (block == nullptr) return nullptr;
    auto const offset = kCacheLine - reinterpret_cast<std::uintptr_t>(block) % kCacheLine;
    block[offset - 1] = static_cast<std::uint8_t>(offset);
    return block + offset;
  }
  bool Release(void* memory) noexcept override {
    auto* const start = static_cast<std::uint8_t*>(memory);
    std::free(start - start[-1]);
    return false;
  }
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int index, Device const* spills_for) : Device{false, index, spills_for} {}

 private:
  std::unique_ptr<Stream> MakeStream(ExecutionContext& context) override {
    return std::make_unique<CpuStream>(*this, context);
  }
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice(int index, Device const* spills_for) {
  return std::make_unique<CpuDevice>(index, spills_for);
}

}  // namespace shardwood

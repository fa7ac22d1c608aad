// A queue of work on one device, with one interface for the CPU and the GPUs.
//
// On a GPU it is a CUDA stream: work runs in the order in which it was queued, so memory may be
// freed or reused as soon as its last use is queued. The CPU does its work at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "runtime/device.h"

namespace shardwood {

/// Host memory that a device reaches at full speed: pinned, for a GPU.
using StagingMemory = std::shared_ptr<std::byte>;

/// Large copies pass through staging memory in pieces of this size.
constexpr std::size_t kTransferChunk = std::size_t{16} << 20;

/// What an allocation holds, which decides where a spill device puts it.
enum class Contents : std::uint8_t { kScratch, kRows };

/// Each `ExecutionContext` has one stream on each device that it uses. Streams live as long as the
/// process, and any thread may use them.
class Stream {
 public:
  Stream(Stream const&) = delete;
  Stream& operator=(Stream const&) = delete;
  virtual ~Stream() = default;

  [[nodiscard]] Device& GetDevice() const { return device_; }
  [[nodiscard]] ExecutionContext& GetContext() const { return context_; }
  // These describe the device.
  [[nodiscard]] bool IsGpu() const { return device_.IsGpu(); }
  [[nodiscard]] bool IsSpill() const { return device_.IsSpill(); }
  [[nodiscard]] int Ordinal() const { return device_.Ordinal(); }
  [[nodiscard]] std::string Name() const { return device_.Name(); }

  /// Throws unless the innermost `StreamScope` is this stream's. Every launch and every access to a
  /// buffer checks this. That is how a test on one GPU, or on the CPU, finds a buffer that is used
  /// on the wrong device or stream.
  void CheckCurrent(char const* what) const;
  /// Stands before a CPU loop that a GPU would launch as a kernel, and makes the same checks.
  void BeginCpuLaunch() const;

  /// Takes memory from the device's pool. What does not fit in the context's budget comes from
  /// pinned host memory instead, which kernels can reach.
  [[nodiscard]] void* Allocate(std::size_t bytes, Contents contents = Contents::kScratch);
  /// Frees after the work queued so far. Any stream of the same device may have allocated it.
  void Free(void* memory, std::size_t bytes) noexcept;
  /// Waits for this stream, and hands the pool's unused memory back to the system.
  virtual void Trim() noexcept {}

  virtual void Fill(void* to, int byte, std::size_t bytes) = 0;
  /// `from` may be reused on return.
  virtual void Upload(void* to, void const* from, std::size_t bytes) = 0;
  /// Waits for the queued work.
  virtual void Download(void* to, void const* from, std::size_t bytes) = 0;
  /// Queues a download. The function returned waits for it, but not for work that is queued later.
  [[nodiscard]] virtual std::function<StagingMemory()> StartDownload(void const* from,
                                                                     std::size_t bytes) = 0;
  /// Queues a copy from the device of `source`, which is of the same kind. Order it with `WaitFor`.
  void CopyFrom(Stream& source, void* to, void const* from, std::size_t bytes);
  /// Copies beside the queued work. It starts after what was queued before the last
  /// `JoinPrefetches`.
  virtual void Prefetch(void* to, void const* from, std::size_t bytes) {
    CopyFrom(*this, to, from, bytes);
  }
  /// Makes work queued from now on wait for the prefetches so far.
  virtual void JoinPrefetches() {}
  /// Makes work queued from now on wait for what `other` has queued so far.
  virtual void WaitFor(Stream& /*other*/) {}
  /// `WaitFor` in two halves, which is cheaper where many wait for one. `Mark` notes what this
  /// stream has queued so far, in place of its last mark.
  virtual void Mark() {}
  virtual void WaitForMarkOf(Stream& /*other*/) {}
  /// Waits for the queued work, until the context's timeout.
  virtual void Synchronize() {}
  [[nodiscard]] virtual StagingMemory AllocateStaging(std::size_t bytes) = 0;

 protected:
  Stream(Device& device, ExecutionContext& context) : device_{device}, context_{context} {}

 private:
  friend class PeerCopy;
  friend class StreamScope;
  /// Queues a copy for which each address is on this device or in pinned host memory.
  virtual void CopyWithin(void* to, void const* from, std::size_t bytes) = 0;
  /// Queues a copy from another device, in whatever way the driver chooses.
  virtual void CopyFromPeer(Stream& /*source*/, void* to, void const* from, std::size_t bytes) {
    CopyWithin(to, from, bytes);
  }
  /// Lets this device's kernels use the memory of another device, and says whether they can.
  virtual bool MapPeer(Stream& /*peer*/) { return true; }
  /// Null when memory has run out.
  virtual void* TryAllocate(std::size_t bytes, bool on_host) = 0;
  /// Says whether the memory was in a GPU.
  virtual bool Release(void* memory) noexcept = 0;
  /// Makes the device the thread's CUDA device, and returns what `Leave` needs to undo that.
  virtual void* Enter() { return nullptr; }
  virtual void Leave(void* /*outer*/) noexcept {}

  Device& device_;
  ExecutionContext& context_;
};

/// Makes a stream current on this thread: selects its CUDA device, and restores the caller's on
/// exit. No code asks which stream is current. It is remembered only for `CheckCurrent`.
class StreamScope {
 public:
  explicit StreamScope(Stream& stream);
  StreamScope(StreamScope const&) = delete;
  StreamScope& operator=(StreamScope const&) = delete;
  ~StreamScope();

 private:
  Stream& stream_;
  Stream* outer_;
  void* outer_cuda_context_ = nullptr;
};

/// Copies between any two devices. Where both are of one kind, order it with `WaitFor`.
void CopyBetween(Stream& target, void* to, Stream& source, void const* from, std::size_t bytes);

/// Polls `done` until it holds. At the context's timeout, throws an error that names the device.
/// A long wait also runs the context's `WaitCheck`s.
void AwaitOrTimeOut(Stream const& stream, std::function<bool()> const& done);

}  // namespace shardwood

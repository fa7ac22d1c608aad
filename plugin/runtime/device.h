// The CPU and the GPUs behind one interface, and the only place that selects a CUDA device.
//
// A GPU's work is queued on one process-wide stream, so memory may be freed or reused as soon as
// its last use is queued. The CPU does its work at once.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace shardwood {

/// Host memory that a device reaches at full speed: pinned, for a GPU.
using StagingMemory = std::shared_ptr<std::byte>;

/// What an allocation holds, which decides where an overflow device puts it.
enum class Contents : std::uint8_t { kScratch, kRows };

/// Devices live as long as the process, and any thread may use them.
class Device {
 public:
  Device(Device const&) = delete;
  Device& operator=(Device const&) = delete;
  virtual ~Device() = default;

  /// Only tests use an `index` other than 0.
  static Device& Cpu(int index = 0);
  /// Creates a context on that GPU, and on no other.
  static Device& Gpu(int ordinal);

  /// The twin that takes the rows for which this device has no room. It runs the same kernels on
  /// the same GPU, in a queue of its own, but keeps rows in pinned host memory.
  [[nodiscard]] Device& SpillDevice() const;

  [[nodiscard]] bool IsSpill() const { return is_spill_; }
  [[nodiscard]] bool IsGpu() const { return is_gpu_; }
  [[nodiscard]] int Ordinal() const { return ordinal_; }
  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string Name() const;

  /// Throws unless the innermost `StreamScope` is this device's. Every launch and every access to
  /// a buffer checks this, which is how one machine finds the faults of several GPUs.
  void CheckCurrent(char const* what) const;
  /// Stands before a CPU loop that a GPU would launch as a kernel, and makes the same checks.
  void BeginCpuLaunch() const;

  /// What does not fit in the call's `gpu_bytes` goes to pinned host memory, which kernels can
  /// reach.
  [[nodiscard]] void* Allocate(std::size_t bytes, Contents contents = Contents::kScratch);
  void Free(void* memory, std::size_t bytes) noexcept;
  /// What this device and its twin hold in the GPU's own memory.
  [[nodiscard]] std::size_t HeldBytes() const { return *held_; }
  /// What the GPU has left, whoever uses the rest.
  [[nodiscard]] virtual std::size_t FreeBytes() { return SIZE_MAX / 2; }
  /// Hands freed memory back to the system.
  virtual void Trim() noexcept {}

  virtual void Fill(void* to, int byte, std::size_t bytes) = 0;
  /// `from` may be reused on return.
  virtual void Upload(void* to, void const* from, std::size_t bytes) = 0;
  /// Waits for the queued work.
  virtual void Download(void* to, void const* from, std::size_t bytes) = 0;
  /// Queues a download. The function returned waits for it, but not for work that is queued later.
  [[nodiscard]] virtual std::function<StagingMemory()> StartDownload(void const* from,
                                                                     std::size_t bytes) = 0;
  /// Copies from a device of the same kind, on this device's queue. Order it with `WaitFor`.
  virtual void CopyFrom(Device& source, void* to, void const* from, std::size_t bytes) = 0;
  /// Copies beside the queued work. It starts after what was queued before the last
  /// `JoinPrefetches`.
  virtual void Prefetch(void* to, void const* from, std::size_t bytes) {
    CopyFrom(*this, to, from, bytes);
  }
  /// Makes work queued from now on wait for the prefetches so far.
  virtual void JoinPrefetches() {}
  /// Makes work queued from now on wait for what `other` has queued so far.
  virtual void WaitFor(Device& /*other*/) {}
  /// Waits for the queued work, until the call's timeout.
  virtual void Synchronize() {}
  [[nodiscard]] virtual StagingMemory AllocateStaging(std::size_t bytes) = 0;

 protected:
  /// `twin` is set for an overflow device.
  Device(bool is_gpu, int ordinal, Device const* twin)
      : is_gpu_{is_gpu},
        is_spill_{twin != nullptr},
        ordinal_{ordinal},
        held_{twin != nullptr ? twin->held_ : std::make_shared<std::atomic<std::size_t>>(0)} {}

 private:
  friend class StreamScope;
  /// Null when memory has run out.
  virtual void* TryAllocate(std::size_t bytes, bool on_host) = 0;
  /// Says whether the memory was in a GPU.
  virtual bool Release(void* memory) noexcept = 0;
  /// Makes this the thread's CUDA device, and returns what `Leave` needs to undo that.
  virtual void* Enter() { return nullptr; }
  virtual void Leave(void* /*outer*/) noexcept {}

  bool is_gpu_;
  bool is_spill_;
  int ordinal_;
  std::shared_ptr<std::atomic<std::size_t>> held_;
};

/// Makes a device current on this thread, and restores the caller's on exit.
class StreamScope {
 public:
  explicit StreamScope(Device& device);
  StreamScope(StreamScope const&) = delete;
  StreamScope& operator=(StreamScope const&) = delete;
  ~StreamScope();

 private:
  Device& device_;
  Device* outer_;
  void* outer_context_ = nullptr;
};

/// Copies between any two devices. Where both are of one kind, order it with `WaitFor`.
void CopyBetween(Device& target, void* to, Device& source, void const* from, std::size_t bytes);

/// Zero without a driver or a CUDA build. Creates no context.
int VisibleGpus();
/// Why `VisibleGpus` is zero.
std::string WhyNoGpu();

/// Calls `Trim` on every device that has been used.
void TrimDevices() noexcept;

/// Polls `done` until it holds. At the call's timeout, throws an error that names `device`.
void AwaitOrTimeOut(Device const& device, std::function<bool()> const& done);

}  // namespace shardwood

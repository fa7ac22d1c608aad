// The CPU and the GPUs behind one interface, and the only place that selects a CUDA device.
//
// A GPU's work is queued on one process-wide stream, so memory may be freed or reused as soon as
// its last use is queued. The CPU does its work at once.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace shardwood {

/// Host memory that a device reaches at full speed: pinned, for a GPU.
using StagingMemory = std::shared_ptr<std::byte>;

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

  [[nodiscard]] bool IsGpu() const { return is_gpu_; }
  [[nodiscard]] int Ordinal() const { return ordinal_; }
  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string Name() const;

  /// Throws unless the innermost `DeviceScope` is this device's. Every launch and every access to
  /// a buffer checks this, which is how one machine finds the faults of several GPUs.
  void CheckCurrent(char const* what) const;
  /// Stands before a CPU loop that a GPU would launch as a kernel, and makes the same checks.
  void BeginCpuLaunch() const;

  [[nodiscard]] void* Allocate(std::size_t bytes);
  void Free(void* memory, std::size_t bytes) noexcept;
  /// Hands freed memory back to the system.
  virtual void Trim() noexcept {}

  virtual void Fill(void* to, int byte, std::size_t bytes) = 0;
  /// `from` may be reused on return.
  virtual void Upload(void* to, void const* from, std::size_t bytes) = 0;
  /// Waits for the queued work.
  virtual void Download(void* to, void const* from, std::size_t bytes) = 0;
  /// Copies from a device of the same kind, on this device's queue. Order it with `WaitFor`.
  virtual void CopyFrom(Device& source, void* to, void const* from, std::size_t bytes) = 0;
  /// Makes work queued from now on wait for what `other` has queued so far.
  virtual void WaitFor(Device& /*other*/) {}
  /// Waits for the queued work, until the call's timeout.
  virtual void Synchronize() {}
  [[nodiscard]] virtual StagingMemory AllocateStaging(std::size_t bytes) = 0;

 protected:
  Device(bool is_gpu, int ordinal) : is_gpu_{is_gpu}, ordinal_{ordinal} {}

 private:
  friend class DeviceScope;
  /// Null when memory has run out.
  virtual void* TryAllocate(std::size_t bytes) = 0;
  virtual void Release(void* memory) noexcept = 0;
  /// Makes this the thread's CUDA device, and returns what `Leave` needs to undo that.
  virtual void* Enter() { return nullptr; }
  virtual void Leave(void* /*outer*/) noexcept {}

  bool is_gpu_;
  int ordinal_;
};

/// Makes a device current on this thread, and restores the caller's on exit.
class DeviceScope {
 public:
  explicit DeviceScope(Device& device);
  DeviceScope(DeviceScope const&) = delete;
  DeviceScope& operator=(DeviceScope const&) = delete;
  ~DeviceScope();

 private:
  Device& device_;
  Device* outer_;
  void* outer_context_ = nullptr;
};

/// Zero without a driver or a CUDA build. Creates no context.
int VisibleGpus();
/// Why `VisibleGpus` is zero.
std::string WhyNoGpu();

/// Calls `Trim` on every device that has been used.
void TrimDevices() noexcept;

/// Polls `done` until it holds. At the call's timeout, throws an error that names `device`.
void AwaitOrTimeOut(Device const& device, std::function<bool()> const& done);

}  // namespace shardwood

// The CPU and the GPUs: what they are called, and the memory that all their streams share.
// Work reaches a device only through a `Stream`.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace shardwood {

class ExecutionContext;
class Stream;

/// Devices live as long as the process, and any thread may use them.
class Device {
 public:
  Device(Device const&) = delete;
  Device& operator=(Device const&) = delete;
  virtual ~Device() = default;

  /// Only tests use an `index` other than 0.
  static Device& Cpu(int index = 0);
  /// Creates a CUDA context on that GPU, and on no other.
  static Device& Gpu(int ordinal);

  /// The device that takes the rows for which this one has no room. It runs the same kernels on the
  /// same GPU, with streams and a memory pool of its own, but keeps rows in pinned host memory.
  [[nodiscard]] Device& SpillDevice() const;

  [[nodiscard]] bool IsSpill() const { return is_spill_; }
  [[nodiscard]] bool IsGpu() const { return is_gpu_; }
  [[nodiscard]] int Ordinal() const { return ordinal_; }
  /// "cpu" or "cuda:N".
  [[nodiscard]] std::string Name() const;

  /// What Shardwood holds in the GPU's own memory, for this device and its spill device together.
  [[nodiscard]] std::size_t HeldBytes() const { return *held_; }
  /// What the GPU has left, whoever uses the rest.
  [[nodiscard]] std::size_t FreeBytes();

 protected:
  /// `spills_for` is set for a spill device.
  Device(bool is_gpu, int ordinal, Device const* spills_for)
      : is_gpu_{is_gpu},
        is_spill_{spills_for != nullptr},
        ordinal_{ordinal},
        held_{is_spill_ ? spills_for->held_ : std::make_shared<std::atomic<std::size_t>>(0)} {}

 private:
  friend class ExecutionContext;
  friend class Stream;
  virtual std::unique_ptr<Stream> MakeStream(ExecutionContext& context) = 0;
  virtual std::size_t QueryFreeBytes() { return SIZE_MAX / 2; }

  bool is_gpu_;
  bool is_spill_;
  int ordinal_;
  std::shared_ptr<std::atomic<std::size_t>> held_;
};

/// Zero without a driver or a CUDA build. Creates no CUDA context.
int VisibleGpus();
/// Why `VisibleGpus` is zero.
std::string WhyNoGpu();

/// How one GPU reaches the memory of another, from slow to quick.
enum class PeerLink : std::uint8_t { kThroughHost, kPciExpress, kNvLink };
/// Creates no CUDA context.
PeerLink LinkBetween(int ordinal, int other_ordinal);

}  // namespace shardwood

// What one booster, or the building of one matrix, runs with: its streams and its limits.
//
// The context is passed, never looked up. An entry point hands it to whatever chooses the devices.
// From there on it travels with the data: a `Layout` names its streams, and each stream its
// context. The communicator is not part of it, so that a signature shows which functions are
// collectives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/stream.h"
#include "runtime/tuning.h"

namespace shardwood {

/// How several GPUs add up their histograms. `kAuto` is NCCL where that works, and else copies.
enum class ExchangeMethod : std::uint8_t { kAuto, kNccl, kCopy };

struct ExecutionSettings {
  double timeout_seconds = 600;  ///< The longest wait for a GPU or for another rank.
  std::size_t gpu_bytes = 0;     ///< What Shardwood may hold on each GPU. 0: no limit.
  Tuning tuning;
  ExchangeMethod exchange = ExchangeMethod::kAuto;
};

/// Any thread may use a context.
class ExecutionContext {
 public:
  ExecutionContext(ExecutionContext const&) = delete;
  ExecutionContext& operator=(ExecutionContext const&) = delete;

  /// A context that nobody else has. When the last pointer goes, it returns to a pool and is not
  /// destroyed, because a matrix that outlives its booster still frees its memory on these streams.
  static std::shared_ptr<ExecutionContext> Acquire(ExecutionSettings const& settings = {});

  [[nodiscard]] ExecutionSettings Settings() const;
  void Configure(ExecutionSettings const& settings);

  /// This context's stream on `device`, which is made on first need.
  [[nodiscard]] Stream& On(Device& device);

  /// Hands freed GPU memory back to the system. It waits for this context's streams, and no others.
  void Trim() noexcept;

  /// Calls each `WaitCheck` of this context.
  void RunWaitChecks() const;

 private:
  friend class WaitCheck;
  ExecutionContext() = default;

  mutable std::mutex mutex_;
  ExecutionSettings settings_;
  std::map<Device const*, std::unique_ptr<Stream>> streams_;
  std::list<std::function<void()>> wait_checks_;
};

/// While this lives, long waits for the context's devices call `check` again and again. It throws
/// if the work can no longer end, which spares the user the timeout. It must not use the context.
class WaitCheck {
 public:
  WaitCheck(ExecutionContext& context, std::function<void()> check);
  WaitCheck(WaitCheck const&) = delete;
  WaitCheck& operator=(WaitCheck const&) = delete;
  ~WaitCheck();

 private:
  ExecutionContext& context_;
  std::list<std::function<void()>>::iterator entry_;
};

}  // namespace shardwood

// One `Communicator::RunCollectively` or `RunOptimistically`, as one worker goes through it.
//
// Every exchange and every assumed answer changes the stamp of the worker's messages. So an
// exchange ends only if all workers have taken the same steps and assumed the same. Otherwise one
// of them raises the alarm, as it does for an error. After an alarm they hold a roll call to learn
// its cause, and then all start again or all throw.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collective/communicator.h"
#include "collective/socket_mesh.h"
#include "collective/socket_ring.h"
#include "collective/socket_tree.h"

namespace shardwood {

/// The public functions without a comment are those of `Communicator`.
class Communicator::Call {
 public:
  Call(Communicator& comm, bool optimistic);

  [[nodiscard]] std::string const& Name() const { return name_; }

  void Run(std::function<void()> const& work);

  /// In an optimistic call, notes that all workers are taken to give `value`, and returns true.
  bool Assume(std::int64_t value);
  void StopAssuming();
  void Conclude();
  void CheckOtherWorkers();
  /// Says that every worker is about to throw, so that no alarm is needed.
  void AllWillThrow() { is_over_ = true; }

  Words AllReduceMax(Words words);
  void AllReduce(Op op, std::span<std::int64_t> values);
  std::vector<Bytes> AllGather(std::span<std::byte const> own);
  Bytes AllToAll(std::vector<Bytes> for_rank);

 private:
  using Clock = std::chrono::steady_clock;
  enum class Step : std::uint8_t { kAssumption, kEnd, kRollCall, kSum, kMax, kGather, kAllToAll };
  /// Why the work is being left, other than for an error of its own.
  enum class Interruption : std::uint8_t { kNone, kAlarm, kOutOfStep, kStoppedAssuming };

  [[noreturn]] void Interrupt(Interruption why);
  [[noreturn]] void FailAsLost(char const* reason);
  void Stamp(std::uint64_t value);
  /// Runs `exchange`, which moves the messages of one collective.
  void Exchange(Step step, std::function<void()> const& exchange);
  /// `Exchange` for anything but a roll call.
  void Transfer(Step step, bool on_tree, std::function<void()> const& exchange);
  void HoldClosingRollCall();
  SocketRing Ring();
  SocketTree Tree();
  void RaiseAlarm();
  /// After `error` has ended the work. Returns if the workers are to start again.
  void Recover(std::exception const& error, bool has_lost_nccl);

  Communicator& comm_;
  std::string name_;  ///< `Communicator::Name`, which only the calling thread can ask for.
  std::optional<Sockets> sockets_;
  std::optional<SocketMesh> mesh_;  ///< Present with `sockets_`.
  bool is_optimistic_;
  bool has_unchecked_assumptions_ = false;
  bool is_concluded_ = false;
  Clock::time_point last_heard_ = Clock::now();  ///< The end of the last exchange.

  // `CheckOtherWorkers` uses these on other threads.
  std::atomic<Interruption> interruption_{Interruption::kNone};
  std::atomic<bool> is_over_{false};           ///< All know of the error, or a connection is lost.
  std::atomic<bool> others_may_leave_{false};  ///< This worker has answered the closing roll call.
  std::atomic<Clock::time_point> left_at_{};   ///< When a neighbour was first found to have left.
};

}  // namespace shardwood

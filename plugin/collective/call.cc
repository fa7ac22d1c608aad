#include "collective/call.h"

#include <algorithm>
#include <array>
#include <string>
#include <system_error>
#include <utility>

#include "collective/nccl_library.h"
#include "collective/transport.h"
#include "runtime/error.h"
#include "runtime/random.h"
#include "runtime/stats.h"

namespace shardwood {
namespace {

/// Each hop of the tree carries all values. These take about as long to send as a hop's latency.
constexpr std::size_t kMostOnTree = 4096;
/// A worker that has run ahead into NCCL must abort it to start again, and a new one takes seconds.
/// After that, this many calls assume nothing.
constexpr std::int64_t kWaryCalls = 1000;
/// A worker may finish its last call and leave while another still waits for its own GPUs. But the
/// collectives are then complete, so that wait is short.
constexpr std::chrono::seconds kWaitAfterOthersLeft{5};
/// A worker that has kept NCCL waiting for a whole timeout gets only this long to answer the alarm.
constexpr std::chrono::seconds kWaitAfterTimeout{10};

/// Why a worker has answered an alarm. The largest among the workers counts.
enum Cause : std::uint8_t {
  kAnotherWorker,
  kOutOfStep,
  kNcclError,  ///< NCCL also reports one when another worker has failed and aborted it.
  kOwnError,
  kWrongAssumption,  ///< It may have led to any of the others.
};

}  // namespace

Communicator::Call::Call(Communicator& comm, bool optimistic)
    : comm_{comm},
      name_{comm.Name()},
      sockets_{comm.FindSockets()},
      is_optimistic_{optimistic && sockets_} {
  if (!sockets_) return;
  auto all = sockets_->children;
  all.insert(all.end(), {sockets_->next, sockets_->previous, sockets_->parent});
  if (comm.Size() == 1) all.clear();  // A lone worker is its own neighbour, and sends nothing.
  mesh_.emplace(all, sockets_->timeout);
}

void Communicator::Call::Run(std::function<void()> const& work) {
  while (true) {
    bool const had_nccl = comm_.gpu_link.transport != nullptr;
    try {
      if (is_optimistic_ && comm_.wary_calls_ > 0) {
        --comm_.wary_calls_;
        StopAssuming();
      }
      work();
      if (!is_concluded_) HoldClosingRollCall();
      return;
    } catch (std::exception const& error) {
      if (is_over_ || is_concluded_) throw;
      Recover(error, had_nccl && comm_.gpu_link.transport == nullptr);
    }
  }
}

void Communicator::Call::Recover(std::exception const& error, bool has_lost_nccl) {
  auto own = dynamic_cast<NcclError const*>(&error) != nullptr ? kNcclError : kOwnError;
  if (interruption_ == Interruption::kAlarm) own = kAnotherWorker;
  if (interruption_ == Interruption::kOutOfStep) own = kOutOfStep;
  if (interruption_ == Interruption::kStoppedAssuming) own = kWrongAssumption;
  if (mesh_ && has_lost_nccl && Clock::now() - last_heard_ >= sockets_->timeout) {
    mesh_->LimitTimeout(kWaitAfterTimeout);
  }
  RaiseAlarm();
  auto const [cause, any_optimistic, any_lost_nccl, wary_calls] =
      AllReduceMax({own, std::exchange(is_optimistic_, false), has_lost_nccl, comm_.wary_calls_});
  if (cause == kWrongAssumption || (cause == kOutOfStep && any_optimistic != 0)) {
    comm_.wary_calls_ = any_lost_nccl != 0 ? kWaryCalls : wary_calls;
    return;
  }
  if (cause == kOutOfStep) {
    Fail("The workers are not making the same calls. Each must train and evaluate alike.");
  }
  auto const text = own == cause ? "Shardwood failed on " + name_ + ": " + error.what() : "";
  auto const texts = AllGather(std::as_bytes(std::span{text}));
  auto const first = std::ranges::find_if_not(texts, &Bytes::empty);
  if (first == texts.end()) Fail("A worker has raised an alarm without a cause. This is a bug.");
  throw Error{{reinterpret_cast<char const*>(first->data()), first->size()},
              ErrorCode::kWorkerFailed,
              static_cast<int>(first - texts.begin())};
}

void Communicator::Call::RaiseAlarm() {
  if (mesh_) {
    Exchange(Step::kRollCall, [&] { mesh_->RaiseAlarm(); });
    mesh_->stamp = 0;
  } else if (interruption_ != Interruption::kAlarm) {
    // Wherever the others are, the next thing that they wait in is a roll call.
    std::array<std::int64_t, std::tuple_size_v<Words> + 1> call{};
    call.back() = 1;
    comm_.Reduce(Op::kMax, call);
  }
  AddStat(Stat::kWorldCalls);
  interruption_ = Interruption::kNone;
  others_may_leave_ = false;
}

void Communicator::Call::Interrupt(Interruption why) {
  interruption_ = why;
  Fail("The workers' call was interrupted.");  // `Recover` puts the cause in its place.
}

void Communicator::Call::FailAsLost(char const* reason) {
  is_over_ = true;
  comm_.FailAsLost(reason);
}

void Communicator::Call::Stamp(std::uint64_t value) {
  // Whatever comes after `Conclude` needs a closing roll call of its own.
  if (std::exchange(is_concluded_, false)) others_may_leave_ = false;
  if (mesh_) mesh_->stamp = RandomKey{}.With(mesh_->stamp).With(value).Bits();
}

bool Communicator::Call::Assume(std::int64_t value) {
  if (!is_optimistic_) return false;
  Stamp(static_cast<std::uint64_t>(Step::kAssumption));
  Stamp(static_cast<std::uint64_t>(value));
  has_unchecked_assumptions_ = true;
  return true;
}

void Communicator::Call::StopAssuming() {
  if (!is_optimistic_) return;
  is_concluded_ = false;
  Interrupt(Interruption::kStoppedAssuming);
}

void Communicator::Call::Conclude() {
  if (!is_optimistic_ || is_concluded_) return;
  HoldClosingRollCall();
  is_concluded_ = true;
}

void Communicator::Call::HoldClosingRollCall() {
  Stamp(static_cast<std::uint64_t>(Step::kEnd));  // It must not pass for any other roll call.
  others_may_leave_ = true;
  AllReduceMax({});
}

void Communicator::Call::CheckOtherWorkers() {
  if (!mesh_) return;
  // `others_may_leave_` is read last. An alarm that comes after it is set belongs to the next call.
  if (mesh_->AlarmIsWaiting() && !others_may_leave_) Interrupt(Interruption::kAlarm);
  if (!mesh_->NeighbourHasLeft()) return;
  Clock::time_point never{};
  left_at_.compare_exchange_strong(never, Clock::now());
  if (others_may_leave_ && Clock::now() - left_at_.load() < kWaitAfterOthersLeft) return;
  FailAsLost("It has been closed.");
}

void Communicator::Call::Exchange(Step step, std::function<void()> const& exchange) {
  Stamp(static_cast<std::uint64_t>(step));
  try {
    exchange();
  } catch (SocketMesh::Alarm const&) {
    Interrupt(Interruption::kAlarm);
  } catch (SocketMesh::OutOfStep const&) {
    Interrupt(Interruption::kOutOfStep);
  } catch (std::system_error const& error) {
    FailAsLost(error.what());
  } catch (...) {
    if (!mesh_) is_over_ = true;  // The others are left in the middle of a collective.
    throw;
  }
  has_unchecked_assumptions_ = false;
  last_heard_ = Clock::now();
}

void Communicator::Call::Transfer(Step step, bool on_tree, std::function<void()> const& exchange) {
  // Workers notice that they are out of step only if they wait on the same connections. So the
  // first exchange after an assumption always takes the tree.
  if (!mesh_ || (has_unchecked_assumptions_ && !on_tree)) AllReduceMax({});
  Exchange(step, exchange);
  AddStat(Stat::kWorldTransfers);
}

Communicator::Words Communicator::Call::AllReduceMax(Words words) {
  std::array<std::int64_t, std::tuple_size_v<Words> + 1> call{};  // The last is for `RaiseAlarm`.
  std::ranges::copy(words, call.begin());
  Exchange(Step::kRollCall,
           [&] { mesh_ ? Tree().AllReduce(Op::kMax, call) : comm_.Reduce(Op::kMax, call); });
  AddStat(Stat::kWorldCalls);
  if (call.back() != 0) Interrupt(Interruption::kAlarm);
  std::copy_n(call.begin(), words.size(), words.begin());
  return words;
}

void Communicator::Call::AllReduce(Op op, std::span<std::int64_t> values) {
  bool const on_tree = values.size() <= kMostOnTree || has_unchecked_assumptions_;
  Transfer(op == Op::kSum ? Step::kSum : Step::kMax, on_tree, [&] {
    if (!mesh_) return comm_.Reduce(op, values);
    on_tree ? Tree().AllReduce(op, values) : Ring().AllReduce(op, values);
  });
}

std::vector<Communicator::Bytes> Communicator::Call::AllGather(std::span<std::byte const> own) {
  std::vector<Bytes> all;
  Transfer(Step::kGather, false, [&] { all = mesh_ ? Ring().AllGather(own) : comm_.Gather(own); });
  return all;
}

Communicator::Bytes Communicator::Call::AllToAll(std::vector<Bytes> for_rank) {
  Bytes arrived;
  Transfer(Step::kAllToAll, false, [&] {
    if (mesh_) {
      arrived = Ring().AllToAll(std::move(for_rank));
      return;
    }
    // Every worker receives everything, and keeps its own.
    for (int rank = 0; rank < comm_.Size(); ++rank) {
      for (auto const& block : comm_.Gather(for_rank[rank])) {
        if (rank == comm_.Rank()) arrived.insert(arrived.end(), block.begin(), block.end());
      }
    }
  });
  return arrived;
}

SocketRing Communicator::Call::Ring() {
  return {comm_.Rank(), comm_.Size(), sockets_->next, sockets_->previous, *mesh_};
}

SocketTree Communicator::Call::Tree() { return {sockets_->parent, sockets_->children, *mesh_}; }

}  // namespace shardwood

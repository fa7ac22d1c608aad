#include "collective/device_group.h"

#include <chrono>
#include <exception>
#include <future>
#include <map>
#include <utility>

#include "collective/communicator.h"
#include "collective/group_rank.h"
#include "collective/transport.h"
#include "runtime/device_thread.h"
#include "runtime/error.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/stats.h"
#include "runtime/threads.h"

namespace shardwood {

namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::pair<ExecutionContext const*, std::vector<Device*>>, DeviceGroup> groups;
};

// Never destroyed: Python may free a DMatrix after the static destructors have run.
Registry& Groups() {
  static auto* const registry = new Registry;
  return *registry;
}

}  // namespace

DeviceGroup::DeviceGroup(ExecutionContext& context, std::vector<Device*> devices)
    : devices_{std::move(devices)} {
  for (auto* const device : devices_) streams_.push_back(&context.On(*device));
}

DeviceGroup& DeviceGroup::Of(ExecutionContext& context, std::vector<Device*> const& devices) {
  auto& registry = Groups();
  std::scoped_lock const lock{registry.mutex};
  return registry.groups.try_emplace({&context, devices}, context, devices).first->second;
}

void DeviceGroup::Run(std::function<void(int, Stream&)> const& step) const {
  Fork(step, [] {});
}

void DeviceGroup::Fork(std::function<void(int, Stream&)> const& step,
                       std::function<void()> const& on_error) const {
  auto const step_of = [&](int rank) {
    StreamScope const scope{At(rank)};
    step(rank, At(rank));
  };
  if (Size() == 1) return step_of(0);
  ThreadScope const share{CpuThreads() / Size()};
  // An error in a future may be freed by the device's thread after the caller has read it. That is
  // safe, but ThreadSanitizer cannot see an exception's reference count, and reports a race.
  std::vector<std::exception_ptr> errors(Size());
  auto const keep_error = [&](int rank, auto const& work) {
    try {
      work();
    } catch (...) {
      on_error();
      errors[rank] = std::current_exception();
    }
  };
  std::vector<std::future<void>> others;
  others.reserve(Size() - 1);
  keep_error(0, [&] {
    for (int rank = 1; rank < Size(); ++rank) {
      auto const task = [&, rank] { keep_error(rank, [&] { step_of(rank); }); };
      others.push_back(PostTo(At(rank).GetDevice(), task));
    }
    step_of(0);
  });
  for (auto const& other : others) {
    SpinUntil([&] { return other.wait_for(std::chrono::seconds{0}) == std::future_status::ready; });
    other.wait();
  }
  AddStat(Stat::kJoins);
  RethrowFirst(errors);
}

bool DeviceGroup::IsAlone(Communicator const& comm) const {
  return Size() == 1 && !comm.IsDistributed();
}

bool DeviceGroup::MayStream(Communicator const& comm) const {
  return comm.IsDistributed() ? comm.gpu_link.id == 0 : Spills();
}

void DeviceGroup::RunTogether(Communicator& comm,
                              std::function<void(GroupRank&)> const& step) const {
  auto* const transport = IsAlone(comm) ? &CopyTransport(*this) : transport_;
  if (transport == nullptr) Fail("Shardwood ran collectives without their lock. This is a bug.");
  GroupRank::Shared shared{*this, comm, *transport};
  auto const step_of = [&](int rank, Stream&) {
    GroupRank self{shared, rank};
    try {
      step(self);
    } catch (Rendezvous::Abandoned const&) {  // NOLINT(bugprone-empty-catch)
      // The rank that has failed reports why.
    }
  };
  try {
    Fork(step_of, [&] { shared.rendezvous.Abandon(); });
  } catch (...) {
    // One rank's queued work may still use another's array, which the caller is free to release.
    OrderAllStreams();
    throw;
  }
}

void DeviceGroup::OrderAllStreams() const {
  for (int rank = 1; rank < Size(); ++rank) At(0).WaitFor(At(rank));
  for (int rank = 1; rank < Size(); ++rank) At(rank).WaitFor(At(0));
}

bool DeviceGroup::HoldsForAllPairs(std::function<bool(Stream&, Stream&)> const& holds) const {
  for (auto* const one : streams_) {
    for (auto* const other : streams_) {
      if (one != other && !holds(*one, *other)) return false;
    }
  }
  return true;
}

std::vector<std::int64_t> DeviceGroup::Reduce(
    Communicator& comm, Op op, std::size_t count,
    std::function<void(int, Stream&, std::int64_t*)> const& step) {
  std::vector<std::int64_t> result(count, Identity(op));
  std::vector<std::vector<std::int64_t>> parts(Size());
  Run([&](int rank, Stream& stream) {
    Buffer<std::int64_t> const values{stream, std::span<std::int64_t const>{result}};
    step(rank, stream, values.Data());
    parts[rank] = values.ToHost();
  });
  for (auto const& part : parts) {
    for (std::size_t i = 0; i < count; ++i) result[i] = Combine(op, result[i], part[i]);
  }
  comm.AllReduce(op, result);
  return result;
}

}  // namespace shardwood

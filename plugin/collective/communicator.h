// The workers of a job, which are processes, and how they exchange small values in host memory.
//
// A function that takes a `Communicator&` is a collective: every worker must call it at the same
// point. A function that takes none never waits for another worker.
//
// A worker that fails cannot tell where the others are waiting. So it raises an alarm, which ends
// any collective (see socket_mesh.h). Every worker then throws the same error. Each call ends with
// a roll call, a small all-reduce, so that no worker leaves it while another may still fail.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collective/facts.h"
#include "runtime/portable.h"

namespace shardwood {

class Device;
class Transport;

/// Only one thread may use a communicator, except the local one.
class Communicator {
 public:
  using Bytes = std::vector<std::byte>;
  using Words = std::array<std::int64_t, 4>;

  Communicator();
  Communicator(Communicator const&) = delete;
  Communicator& operator=(Communicator const&) = delete;
  virtual ~Communicator();

  /// A job of this process alone. Its collectives return at once, with this process's values. It is
  /// also for work that each worker of a distributed job does on its own, such as a prediction.
  static Communicator& Local();

  /// False only for `Local()`.
  [[nodiscard]] bool IsDistributed() const { return this != &Local(); }
  [[nodiscard]] virtual int Rank() const = 0;
  [[nodiscard]] virtual int Size() const = 0;

  /// All other collectives must be called inside this. If `work` throws on any worker, this throws
  /// on all of them, with the message of the first.
  void RunCollectively(std::function<void()> const& work);

  /// `RunCollectively` for a call that is repeated and seldom finds anything changed, such as a
  /// round. `AllConfirm` and `Agree` then wait for nobody: each worker goes ahead as if all had
  /// given its own answer, and the next exchange checks that. If it was wrong, all workers drop
  /// what they have done, and run `work` again without assuming anything.
  void RunOptimistically(std::function<void()> const& work);

  /// Whether `holds` is true on all workers, and they all give the same `value`.
  bool AllConfirm(bool holds, std::int64_t value = 0);
  /// Makes an optimistic call start again, on all workers. In any other, it does nothing.
  void StopAssuming();
  /// Returns when all workers have come this far, and all that they assumed has proved right.
  void RollCall() { AllReduceMax(Words{}); }
  /// Holds the call's closing roll call now, so that it takes place while the GPUs work. Use it
  /// when the last collective has been queued. An error after it stays with the worker that has it.
  /// In a call that is not optimistic, or has started again, it does nothing.
  void Conclude();
  /// For waits on a GPU, which an alarm does not end by itself. Throws if another worker has raised
  /// one, or is gone. It is no collective, and any thread may call it during a call.
  void CheckOtherWorkers();

  /// The largest of each word. It is a roll call, and so the cheapest collective.
  Words AllReduceMax(Words words);
  std::int64_t AllReduceMax(std::int64_t value) { return AllReduceMax(Words{value})[0]; }
  std::int64_t AllReduceMin(std::int64_t value) { return ~AllReduceMax(~value); }
  std::int64_t AllReduceSum(std::int64_t value);
  /// Whether `condition` holds on some worker.
  bool Any(bool condition) { return AllReduceMax(condition ? 1 : 0) != 0; }
  void AllReduce(Op op, std::span<std::int64_t> values);

  /// Each worker's items, in rank order.
  template <typename T>
  std::vector<std::vector<T>> AllGather(std::vector<T> own);

  /// Sends `for_rank[r]` to worker r. Returns the items that have come for this one, in any order.
  template <typename T>
  std::vector<T> AllToAll(std::vector<std::vector<T>> for_rank);

  struct Comparison {
    bool all_equal;    ///< Every worker has given the same value.
    bool any_flagged;  ///< Some worker has set its flag.
  };
  /// Compares one value across the workers. A flag travels in the same roll call.
  Comparison Compare(std::int64_t value, bool flag = false);
  /// Throws, and names the first difference, unless all workers give the same facts.
  void Agree(Facts const& facts);
  /// A random number above 0, the same on all workers. It labels something that they have made
  /// together, so that `Compare` can later tell whether they all still have it.
  std::int64_t NewSharedId();

  /// NCCL among the GPUs of all workers, which `DeviceGroup` keeps here from tree to tree.
  struct GpuLink {
    std::unique_ptr<Transport> transport;
    std::int64_t id = 0;  ///< From `NewSharedId`. 0: there is no link.
    /// Like `id`, but also set if the workers have agreed to do without NCCL.
    std::int64_t agreement = 0;
    /// What this worker brought to that agreement.
    struct Terms {
      std::vector<Device*> devices;
      int rank = 0;
      int size = 0;
      bool lacks_nccl = false;
      bool requires_nccl = false;

      bool operator==(Terms const&) const = default;
    } terms;
  } gpu_link;
  /// NCCL could not start among the workers. Only exchange="nccl" tries it again.
  bool nccl_has_failed = false;

 protected:
  /// This worker's connections. See socket_ring.h and socket_tree.h.
  struct Sockets {
    int next;
    int previous;
    int parent;
    std::vector<int> children;
    std::chrono::seconds timeout;
  };

  /// Throws the error that says that a connection has broken, for this reason.
  [[noreturn]] void FailAsLost(std::string const& reason) const;

 private:
  class Call;

  [[nodiscard]] virtual std::optional<Sockets> FindSockets() const = 0;
  /// These two serve a communicator that has no sockets. They cannot be interrupted, so a roll call
  /// then goes before each, and no call is optimistic.
  virtual void Reduce(Op op, std::span<std::int64_t> values) = 0;
  virtual std::vector<Bytes> Gather(std::span<std::byte const> own) = 0;
  /// How a message names this worker.
  [[nodiscard]] virtual std::string Name() const = 0;

  template <typename T>
  static std::vector<T> ItemsIn(Bytes const& bytes) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> items(bytes.size() / sizeof(T));
    if (!bytes.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }

  void Run(std::function<void()> const& work, bool optimistic);
  [[nodiscard]] Call& CurrentCall() const;
  std::vector<Bytes> AllGatherBytes(std::span<std::byte const> own);
  Bytes AllToAllBytes(std::vector<Bytes> for_rank);

  Call* call_ = nullptr;  ///< Set inside `Run`.
  /// How many more optimistic calls are to assume nothing, because a wrong guess has been costly.
  std::int64_t wary_calls_ = 0;
};

template <typename T>
std::vector<std::vector<T>> Communicator::AllGather(std::vector<T> own) {
  std::vector<std::vector<T>> all;
  if (!IsDistributed()) {
    all.push_back(std::move(own));
    return all;
  }
  for (auto const& bytes : AllGatherBytes(std::as_bytes(std::span{own}))) {
    all.push_back(ItemsIn<T>(bytes));
  }
  return all;
}

template <typename T>
std::vector<T> Communicator::AllToAll(std::vector<std::vector<T>> for_rank) {
  std::vector<Bytes> blocks;
  for (auto& each : for_rank) {
    auto const items = std::move(each);  // Frees it as soon as it has been copied.
    auto const bytes = std::as_bytes(std::span{items});
    blocks.emplace_back(bytes.begin(), bytes.end());
  }
  return ItemsIn<T>(AllToAllBytes(std::move(blocks)));
}

}  // namespace shardwood

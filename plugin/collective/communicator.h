// The workers of a job, which are processes, and how they exchange small values in host memory.
//
// A function that takes a `Communicator&` is a collective: every worker must call it at the same
// point. A function that takes none never waits for another worker.
//
// A worker that fails cannot tell which collective the others are waiting in. So each collective
// begins with a roll call, a small all-reduce of fixed size, and a worker that has failed answers
// that instead. Every worker then throws the same error, and none is left waiting.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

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

  /// The largest of each word. It is the roll call itself, and so the cheapest collective.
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
  void Agree(std::map<std::string, std::string> const& facts);
  /// A random number above 0, the same on all workers. It labels something that they have made
  /// together, so that `Compare` can later tell whether they all still have it.
  std::int64_t NewSharedId();

  /// NCCL among the GPUs of all workers, which `DeviceGroup` keeps here from tree to tree.
  struct GpuLink {
    std::unique_ptr<Transport> transport;
    std::int64_t id = 0;  ///< From `NewSharedId`. 0: there is no link.
    std::vector<Device*> devices;
    int rank = 0;
    int size = 0;
  } gpu_link;
  /// NCCL could not start among the workers. Only exchange="nccl" tries it again.
  bool nccl_has_failed = false;

 protected:
  /// `AllToAll`. Unless it is overridden, every worker receives everything and keeps its own.
  virtual Bytes Scatter(std::vector<Bytes> for_rank);

 private:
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

  Words RollCall(Words words, char const* own_error);
  /// Runs `exchange` if no worker has failed. If it throws, the connection counts as lost.
  void AfterRollCall(std::function<void()> const& exchange);
  std::vector<Bytes> AllGatherBytes(std::span<std::byte const> own);
  Bytes AllToAllBytes(std::vector<Bytes> for_rank);

  bool running_ = false;  ///< Inside `RunCollectively`.
  bool failed_ = false;   ///< The error in flight is known to all, or the connection is lost.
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

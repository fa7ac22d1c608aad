// The processes of a distributed job.
//
// A process that fails cannot tell which collective the others are waiting in. So each collective
// begins with a roll call of fixed size, and a process that has failed answers that instead. Every
// process then throws the same error, and none is left waiting.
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

class DeviceGroup;
class Transport;

class Communicator {
 public:
  using Bytes = std::vector<std::byte>;
  using Words = std::array<std::int64_t, 4>;

  Communicator();
  Communicator(Communicator const&) = delete;
  Communicator& operator=(Communicator const&) = delete;
  virtual ~Communicator();

  /// Null unless this thread is inside `RunCollectively`. Only this thread may use it.
  static Communicator* Current();

  /// Runs `work` with this as the current world. Every process must call it at the same point.
  /// If `work` throws on any of them, this throws on all, with the first one's message.
  void RunCollectively(std::function<void()> const& work);

  [[nodiscard]] virtual int Rank() const = 0;
  [[nodiscard]] virtual int Size() const = 0;

  /// The roll call. Returns the largest of each word.
  Words Largest(Words words);
  void AllReduce(Op op, std::span<std::int64_t> values);
  /// Each process's bytes, in rank order.
  std::vector<Bytes> AllGather(std::span<std::byte const> own);
  /// Throws, and names the first difference, unless all processes give the same facts.
  void Agree(std::map<std::string, std::string> const& facts);

  /// NCCL among the GPUs of all processes, which `DeviceGroup` keeps here from tree to tree.
  struct Link {
    std::unique_ptr<Transport> transport;
    std::int64_t id = 0;  ///< The same in all processes that made it together.
    DeviceGroup const* group = nullptr;
    int rank = 0;
    int size = 0;
  } link;

 private:
  virtual void Reduce(Op op, std::span<std::int64_t> values) = 0;
  virtual std::vector<Bytes> Gather(std::span<std::byte const> own) = 0;
  /// How a message names this process.
  [[nodiscard]] virtual std::string Name() const = 0;

  Words RollCall(Words words, char const* own_error);

  bool failed_ = false;  ///< The error in flight is known to all, or the connection is lost.
};

// These also work in a job of one process.

std::int64_t LargestInWorld(std::int64_t value);
std::int64_t SumOverWorld(std::int64_t value);

/// Each process's items, in rank order.
template <typename T>
std::vector<std::vector<T>> GatherFromWorld(std::vector<T> own) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<std::vector<T>> all;
  if (Communicator::Current() == nullptr) {
    all.push_back(std::move(own));
    return all;
  }
  for (auto const& bytes : Communicator::Current()->AllGather(std::as_bytes(std::span{own}))) {
    auto& items = all.emplace_back(bytes.size() / sizeof(T));
    if (!bytes.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
  }
  return all;
}

}  // namespace shardwood

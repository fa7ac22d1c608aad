// Keeps copies of a model's arrays on the GPUs, so that each tree is uploaded only once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "runtime/buffer.h"

namespace shardwood::predict {

/// The copies on the GPUs of one host array, which is only ever appended to. Any thread may use it.
template <typename T>
class GpuReplicas {
 public:
  /// Returns a pointer to `values` that work on `stream` can read, and uploads only the items that
  /// are new since the last call. `stream` must be current. The pointer is valid until `values`
  /// grows.
  T const* On(Stream& stream, std::vector<T> const& values) const {
    if (!stream.IsGpu()) return values.data();
    std::scoped_lock const lock{mutex_};
    auto& replica = replicas_.try_emplace(&stream.GetDevice()).first->second;
    if (replica.size < values.size()) {
      replica.HandTo(stream);
      auto& buffer = replica.buffer;
      if (buffer.Size() < values.size()) {
        buffer.Grow(stream, std::max(values.size(), 2 * replica.size));
      }
      buffer.Upload(std::span{values}.subspan(replica.size), replica.size);
      replica.size = values.size();
    } else if (replica.owner != nullptr && !replica.readers.contains(&stream)) {
      stream.WaitFor(*replica.owner);
      replica.readers.insert(&stream);
    }
    return replica.buffer.Address();
  }

 private:
  /// All streams of a device read one copy, which belongs to the stream that last added to it.
  struct Replica {
    Replica() = default;
    Replica(Replica const&) = delete;
    Replica& operator=(Replica const&) = delete;
    ~Replica() {
      try {
        if (owner != nullptr) HandTo(*owner);
      } catch (std::exception const&) {  // NOLINT(bugprone-empty-catch)
        // CUDA has failed or is unloading, so no reader is left to wait for.
      }
    }

    /// Lets `stream` change or free the buffer, after the work that its readers have queued.
    void HandTo(Stream& stream) {
      for (auto* const reader : readers) stream.WaitFor(*reader);
      readers = {&stream};
      owner = &stream;
      buffer.SetStream(stream);
    }

    Buffer<T> buffer;
    std::size_t size = 0;  ///< The items uploaded so far. The buffer may have room for more.
    Stream* owner = nullptr;
    std::set<Stream*> readers;  ///< The streams whose work comes after the last upload.
  };

  mutable std::mutex mutex_;
  mutable std::map<Device const*, Replica> replicas_;
};

/// A host array together with its copies on the GPUs.
template <typename T>
struct ReplicatedVector {
  std::vector<T> values;
  GpuReplicas<T> replicas;

  T const* On(Stream& stream) const { return replicas.On(stream, values); }
};

}  // namespace shardwood::predict

// Keeps copies of a model's arrays on the GPUs, so that each tree is uploaded only once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>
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
    auto& [buffer, size] = replicas_.try_emplace(&stream).first->second;
    if (size < values.size()) {
      if (buffer.Size() < values.size()) buffer.Grow(stream, std::max(values.size(), 2 * size));
      buffer.Upload(std::span{values}.subspan(size), size);
      size = values.size();
    }
    return buffer.Data();
  }

 private:
  struct Replica {
    Buffer<T> buffer;
    std::size_t size = 0;  ///< The items uploaded so far. The buffer may have room for more.
  };

  mutable std::mutex mutex_;
  /// One for each stream, not for each GPU: a buffer may be used only on its own stream, and a
  /// spill device has another stream on the same GPU.
  mutable std::map<Stream const*, Replica> replicas_;
};

/// A host array together with its copies on the GPUs.
template <typename T>
struct ReplicatedVector {
  std::vector<T> values;
  GpuReplicas<T> replicas;

  T const* On(Stream& stream) const { return replicas.On(stream, values); }
};

}  // namespace shardwood::predict

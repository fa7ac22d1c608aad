#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/buffer.h"

namespace shardwood::predict {

/// The GPUs' copies of a host array that only ever grows.
template <typename T>
class Mirror {
 public:
  /// Where `stream`, which must be current, finds `values`. Uploads only what is new to it.
  /// The result lasts until `values` grows.
  T const* On(Stream& stream, std::vector<T> const& values) const {
    if (!stream.IsGpu()) return values.data();
    std::scoped_lock const lock{mutex_};
    auto& [buffer, size] = copies_.try_emplace(&stream).first->second;
    if (size < values.size()) {
      if (buffer.Size() < values.size()) buffer.Grow(stream, std::max(values.size(), 2 * size));
      buffer.Upload(std::span{values}.subspan(size), size);
      size = values.size();
    }
    return buffer.Data();
  }

 private:
  struct Copy {
    Buffer<T> buffer;
    std::size_t size = 0;
  };

  mutable std::mutex mutex_;
  mutable std::map<Stream const*, Copy> copies_;  ///< An overflow twin has its own.
};

/// A host array together with its mirror.
template <typename T>
struct Mirrored {
  std::vector<T> values;
  Mirror<T> mirror;

  T const* On(Stream& stream) const { return mirror.On(stream, values); }
};

}  // namespace shardwood::predict

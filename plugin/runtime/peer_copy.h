// Copies from one GPU to another.
//
// On some machines a direct copy reports success and yet delivers other bytes, for example with a
// badly set up IOMMU. So each pair of GPUs first copies a known pattern. A pair that fails sends
// everything through pinned host memory from then on.
#pragma once

#include <cstddef>

#include "runtime/stream.h"

namespace shardwood {

class PeerCopy {
 public:
  /// `target` and `source` are on different devices of one kind.
  PeerCopy(Stream& target, Stream& source) : target_{target}, source_{source} {}

  /// See `Stream::CopyFrom`.
  void Copy(void* to, void const* from, std::size_t bytes);
  /// Whether direct copies work. The first call for a pair of devices tries the pattern, and warns
  /// if it fails.
  bool IsTrusted();
  /// Whether the target's kernels may read and write the source's memory, with no copy. Here the
  /// two may also be a GPU and its spill device.
  bool IsMapped();

 private:
  bool PatternArrives();
  void CopyDirectly(void* to, void const* from, std::size_t bytes);
  void CopyThroughHost(void* to, void const* from, std::size_t bytes);

  Stream& target_;
  Stream& source_;
};

}  // namespace shardwood

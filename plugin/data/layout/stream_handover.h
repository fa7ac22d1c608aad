// Hands rows from the streams of one execution context to those of another, without moving them.
//
// Each booster has a context of its own, while a matrix may be used by several boosters in turn.
// Its memory belongs to the devices, so only the stream on which it is used and freed must change.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "data/layout/layout.h"
#include "runtime/buffer.h"
#include "runtime/execution_context.h"

namespace shardwood {

/// Pass one of these to the `HandOver` of everything that changes streams together. The new streams
/// then wait once for each layout, and not once for each buffer.
class StreamHandover {
 public:
  /// Without `waits`, the new streams may run beside the old ones. Neither may then write or free
  /// the buffers, until it has been made to wait for the other.
  explicit StreamHandover(ExecutionContext& context, bool waits = true)
      : context_{context}, waits_{waits} {}

  /// The same rows on the same devices, on the streams of the new context. A layout that is null,
  /// or on the new context already, is returned as it is.
  ///
  /// This is the only step that can fail, and only the first time that it is given a layout.
  [[nodiscard]] LayoutPtr NewLayout(LayoutPtr const& layout);

 private:
  ExecutionContext& context_;
  bool waits_;
  std::vector<std::pair<LayoutPtr, LayoutPtr>> done_;  ///< Each old layout with its new one.
};

/// Gives each rank's buffer to that rank's stream in a layout from `NewLayout`.
template <typename T>
void SetStreams(Layout const& layout, std::vector<Buffer<T>>* buffers) {
  for (int rank = 0; rank < layout.Devices().Size(); ++rank) {
    (*buffers)[rank].SetStream(layout.Devices().At(rank));
  }
}

}  // namespace shardwood

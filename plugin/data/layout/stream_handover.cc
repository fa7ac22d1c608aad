#include "data/layout/stream_handover.h"

#include <memory>

namespace shardwood {

LayoutPtr StreamHandover::NewLayout(LayoutPtr const& layout) {
  if (!layout || &layout->Devices().GetContext() == &context_) return layout;
  for (auto const& [from, to] : done_) {
    if (from == layout || *from == *layout) return to;
  }
  auto to = std::make_shared<Layout const>(layout->WithContext(context_));
  // Each stream waits only for the old one of its own device. Whatever copies a buffer to another
  // device has already made the buffer's stream wait for that copy.
  for (int rank = 0; waits_ && rank < to->Devices().Size(); ++rank) {
    to->Devices().At(rank).WaitFor(layout->Devices().At(rank));
  }
  return done_.emplace_back(layout, std::move(to)).second;
}

}  // namespace shardwood

// A chain of kernel launches that a GPU takes in one call, as a CUDA graph.
//
// Each launch costs the CPU some microseconds, partly under a lock of CUDA's. With small trees,
// that lock limits how many threads can keep a GPU busy.
//
// The graph is built node by node. Capturing a stream would be simpler, but would make another
// thread's `cudaDeviceSynchronize` fail meanwhile.
#pragma once

#include <functional>
#include <memory>

#include "runtime/stream.h"

namespace shardwood {

class LaunchGraph {
 public:
  LaunchGraph() = default;
  /// Records the launches of `work` on `gpu`, which must be current, and queues none. `work` must
  /// put nothing else on that stream.
  LaunchGraph(Stream& gpu, std::function<void()> const& work);

  explicit operator bool() const { return graph_ != nullptr; }
  /// Queues those launches, with the arguments that they had then.
  void Queue(Stream& gpu) const;

 private:
  std::shared_ptr<void> graph_;
};

}  // namespace shardwood

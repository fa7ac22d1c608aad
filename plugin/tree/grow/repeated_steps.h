// Queues the steps of a small tree as one `LaunchGraph`, once several trees in a row have had the
// same launches.
#pragma once

#include <functional>
#include <optional>

#include "runtime/launch_graph.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

class RepeatedSteps {
 public:
  /// Has the effect of `steps()`, which must only launch kernels, and only by what `view` says.
  void Queue(Stream& stream, TreeView const& view, std::function<void()> const& steps);

 private:
  std::optional<TreeView> last_view_;
  int n_repeats_ = 0;
  LaunchGraph graph_;
};

}  // namespace shardwood

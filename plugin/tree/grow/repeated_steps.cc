#include "tree/grow/repeated_steps.h"

#include "runtime/stats.h"

namespace shardwood {

void RepeatedSteps::Queue(Stream& stream, TreeView const& view,
                          std::function<void()> const& steps) {
  // Once the root is made, only column sampling draws random numbers.
  auto same_for_each_round = view;
  if (view.column_keys == nullptr) same_for_each_round.trees.round_key = {};
  if (last_view_ != same_for_each_round) *this = {};
  last_view_ = same_for_each_round;
  if constexpr (SHARDWOOD_CUDA != 0) {
    // Making a graph takes as long as several trees' launches, and on more cells those take no time
    // beside the kernels.
    constexpr int kRepeatsBeforeGraph = 3;
    constexpr std::size_t kMostCells = std::size_t{1} << 26;
    if (stream.IsGpu() && view.row_pitch * view.n_features <= kMostCells &&
        (graph_ || ++n_repeats_ > kRepeatsBeforeGraph)) {
      if (!graph_) graph_ = {stream, steps};
      AddStat(Stat::kGraphLaunches);
      return graph_.Queue(stream);
    }
  }
  steps();
}

}  // namespace shardwood

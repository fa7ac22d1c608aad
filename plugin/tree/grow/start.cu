#include <algorithm>

#include "runtime/nvtx.h"
#include "tree/grow/for_each_tree.h"
#include "tree/grow/start.h"
#include "tree/histogram/histogram.h"
#include "tree/histogram/magnitudes.h"

namespace shardwood {
namespace {

constexpr std::size_t kTargetGrain = 16;

/// Makes a root that holds up to `most_rows` rows of each shard.
template <typename Team>
SHARDWOOD_HD void WriteRoot(Team team, TreeView const& tree, std::uint32_t most_rows) {
  for (auto shard = team.Lane(); shard < tree.n_shards; shard += team.kSize) {
    tree.Range(kRoot, shard) = {0, std::min(tree.shards[shard].n_rows, most_rows)};
  }
  for (auto word = team.Lane(); word < tree.nodes.interaction_words; word += team.kSize) {
    tree.nodes.InteractionSets(kRoot)[word] = ~0U;
  }
  if (team.Lane() != 0) return;
  tree.nodes[kRoot ^ 1] = {};
  tree.nodes[kRoot] = {.key = tree.trees.Key().For(Purpose::kNodeColumns),
                       .role = NodeRole::kBuilt};
  tree.partition_rules[kRoot] = {};
}

/// An item is a target, and gets its scale. The first also makes the root.
struct MakeRoot {
  TreeView tree;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t target) const {
    auto const scale = ChooseScale(team, tree.magnitudes + target * kClassesPerTarget, tree.params);
    if (team.Lane() == 0) tree.scales[target] = scale;
    if (target == 0) WriteRoot(team, tree, UINT32_MAX);
  }
};

/// Makes a root of only the first rows, and keeps the last tree's scale.
struct BeginHeadStart {
  TreeView tree;
  std::uint32_t n_rows;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t /*only*/) const {
    WriteRoot(team, tree, n_rows);
  }
};

/// Chooses the scale, and leaves in the root's range the rows that are still to be added.
struct EndHeadStart {
  TreeView tree;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t /*only*/) const {
    auto const scale = ChooseScale(team, tree.magnitudes, tree.params);
    if (team.Lane() != 0) return;
    auto& range = tree.Range(kRoot, 0);
    range = {scale.AddsUpWith(tree.scales[0]) ? range.end : 0, tree.shards[0].n_rows};
    tree.scales[0] = scale;
  }
};

/// Clears the root's histogram if all rows are still to be added. An item is `kBins` of its bins.
struct DropHeadStart {
  static constexpr std::size_t kBins = 256;
  TreeView tree;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    if (tree.Range(kRoot, 0).begin > 0) return;
    auto const end = std::min<std::size_t>(tree.n_bins, (item + 1) * kBins);
    for (auto bin = item * kBins + team.Lane(); bin < end; bin += team.kSize) {
      tree.Histogram(0)[bin] = {0, 0};
    }
  }
};

/// How many rows the head start takes. With 0, there is none.
std::uint32_t CountHeadStartRows(GroupRank const& self, Workspace const& workspace) {
  // A root is best built in one launch, since each ends with flushing its tables. This limit bounds
  // what a dropped head start has cost: 0.3 ms on an H100.
  constexpr std::size_t kValuesBetweenWorkers = std::size_t{1} << 29;
  auto const& view = workspace.view;
  if (view.n_shards != 1 || view.nodes.n_targets != 1 || view.n_features == 0 ||
      view.occupancy != nullptr || workspace.HasPages()) {
    return 0;
  }
  auto n_values = workspace.GetTuning().head_start_values;
  if (n_values == 0 && self.HasNcclBetweenWorkers()) n_values = kValuesBetweenWorkers;
  return static_cast<std::uint32_t>(
      std::min<std::size_t>(view.most_rows, n_values / view.n_features / view.trees.count));
}

void TakeHeadStart(GroupRank& self, TreeView const& view, std::uint32_t n_rows) {
  // The histogram's blocks stay until all rows are added. NCCL's kernel needs room beside them.
  constexpr int kMultiprocessorsForNccl = 2;
  auto& stream = self.GetStream();
  auto first_rows = view;
  first_rows.most_rows = n_rows;
  ForEachTeamInEachTree(stream, 1, BeginHeadStart{view, n_rows});
  BuildHistograms(stream, first_rows, {0, 1}, kMultiprocessorsForNccl);
  self.WaitForCollectives();
  ForEachTeamInEachTree(stream, 1, EndHeadStart{view});
  ForEachTeamInEachTree(stream, DivRoundUp(view.TargetSize(), DropHeadStart::kBins),
                        DropHeadStart{view});
}

}  // namespace

void StartTree(GroupRank& self, Workspace& workspace, std::size_t n_slots) {
  NvtxRange const range{"fixed point"};
  auto& stream = self.GetStream();
  auto const& view = workspace.view;
  auto all = view.gradients;
  all.n_targets *= view.GradientSetOf(view.trees.count - 1) + 1;
  auto const n_counts = std::size_t{all.n_targets} * kClassesPerTarget;
  stream.Fill(view.magnitudes, 0, n_counts * sizeof(std::int64_t));
  CountMagnitudes(stream, all, workspace.Rows(), view.magnitudes);
  self.AllReduce(Op::kSum, view.magnitudes, n_counts);
  workspace.ClearSlots(0, n_slots);  // Meanwhile the exchange gets under way.
  if (auto const n_rows = CountHeadStartRows(self, workspace); n_rows > 0) {
    return TakeHeadStart(self, view, n_rows);
  }
  self.WaitForCollectives();
  ForEachTeamInEachTree(stream, view.nodes.n_targets, MakeRoot{view}, kTargetGrain);
}

}  // namespace shardwood

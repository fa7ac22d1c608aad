// Writes the node table: gives the root its sums, records each node's best split, and makes its
// children.
#include <limits>

#include "tree/grow/for_each_tree.h"
#include "tree/grow/steps.h"
#include "tree/split/scan.h"

namespace shardwood {
namespace {

constexpr std::size_t kNodeGrain = 16;

SHARDWOOD_HD void SetTarget(TreeView const& tree, std::uint32_t node, std::uint32_t target,
                            GradientSum sum, WeightBounds bounds, float weight) {
  auto const real = tree.scales[target].FromUnits(sum);
  tree.nodes.Targets(node)[target] = {sum,    {0, 0}, real.hess,
                                      bounds, weight, bounds.Clamp(Weight(tree.params, real))};
}

SHARDWOOD_HD double TargetScore(TreeView const& tree, std::uint32_t node, std::uint32_t target) {
  auto const& params = tree.params;
  auto const& own = tree.nodes.Targets(node)[target];
  auto const real = tree.scales[target].FromUnits(own.sum);
  if (params.rules.double_scores) {
    return tree.has_monotone ? Score(params, real, own.own_weight) : BestScore(params, real);
  }
  if (params.vector_leaves) return Score(params, real, own.weight);
  return real.hess > 0 ? static_cast<float>(Score(params, real, own.weight)) : 0;
}

/// What two nodes have in all targets together.
struct PairScores {
  double left;
  double right;
  double excess_cover;  ///< The left one's, over the right one's.
};

/// The members compute the targets' terms side by side. Each then adds them all up in the order of
/// the targets, which decides the last bit.
template <typename Team>
SHARDWOOD_HD PairScores NodeScores(Team team, TreeView const& tree, std::uint32_t left,
                                   std::uint32_t right) {
  auto const n_targets = tree.nodes.n_targets;
  PairScores sums{};
  for (std::uint32_t first = 0; first < n_targets; first += team.kSize) {
    auto const target = std::min(first + team.Lane(), n_targets - 1);
    PairScores const own{
        TargetScore(tree, left, target), TargetScore(tree, right, target),
        tree.nodes.Targets(left)[target].cover - tree.nodes.Targets(right)[target].cover};
    for (unsigned lane = 0; lane < team.kSize && first + lane < n_targets; ++lane) {
      auto const term = team.From(own, lane);
      sums = {sums.left + term.left, sums.right + term.right,
              sums.excess_cover + term.excess_cover};
    }
  }
  return sums;
}

/// Adds gradients to the root's totals. An item is `tile_rows` consecutive rows of one target.
struct SumRootTile {
  TreeView tree;
  std::size_t n_rows;
  std::size_t tile_rows;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    constexpr std::size_t kLoads = 2 * Team::kBatch;
    auto const target = static_cast<std::uint32_t>(item) % tree.nodes.n_targets;
    auto const begin = static_cast<std::uint32_t>(item) / tree.nodes.n_targets * tile_rows;
    auto const end = std::min(n_rows, begin + tile_rows);
    auto const* const pairs = tree.gradients.Of(target);
    auto const scale = tree.scales[target];
    GradientSum sum{0, 0};
    for (auto first = begin + team.Lane(); first < end; first += kLoads * team.kSize) {
      GradientPair loaded[kLoads];
#pragma unroll
      for (std::size_t k = 0; k < kLoads; ++k) {
        auto const row = first + k * team.kSize;
        loaded[k] = row < end ? pairs[row] : GradientPair{0, 0};
      }
#pragma unroll
      for (auto const pair : loaded) sum = sum + scale.ToUnits(pair);
    }
    sum = team.Reduce(sum, Plus{});
    if (team.Lane() != 0) return;
    auto& total = tree.Histogram(0, target)[tree.n_bins];
    AtomicAdd(&total.grad, sum.grad);
    AtomicAdd(&total.hess, sum.hess);
  }
};

struct SumRootBins {
  TreeView tree;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t target) const {
    auto* const bins = tree.Histogram(0, static_cast<std::uint32_t>(target));
    auto const feature = tree.features[tree.complete_feature];
    GradientSum sum{0, 0};
#pragma unroll 8
    for (auto bin = team.Lane(); bin < feature.n_bins; bin += team.kSize) {
      sum = sum + bins[feature.first_bin + bin];
    }
    sum = team.Reduce(sum, Plus{});
    if (team.Lane() == 0) bins[tree.n_bins] = sum;
  }
};

struct SetRootStats {
  TreeView tree;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t /*only*/) const {
    constexpr auto kLargest = std::numeric_limits<float>::max();
    bool is_wide = false;
    bool is_infinite = false;
    for (auto target = team.Lane(); target < tree.nodes.n_targets; target += team.kSize) {
      auto const sum = tree.Histogram(0, target)[tree.n_bins];
      auto const& scale = tree.scales[target];
      SetTarget(tree, kRoot, target, sum, {-kLargest, kLargest},
                Weight(tree.params, scale.FromUnits(sum)));
      is_wide = is_wide || scale.wide;
      is_infinite = is_infinite || !scale.finite;
    }
    is_wide = team.Any(is_wide);
    is_infinite = team.Any(is_infinite);
    team.Sync();
    auto const score = NodeScores(team, tree, kRoot, kRoot).left;
    if (team.Lane() != 0) return;
    auto& root = tree.nodes[kRoot];
    root.score = score;
    root.wide = is_wide;
    root.finite = !is_infinite;
  }
};

/// Sets the sums, weights and bounds of a node's children for one target.
SHARDWOOD_HD void SplitTarget(TreeView const& tree, SplitTask task, int monotone,
                              std::uint32_t target) {
  auto const parent = tree.nodes.Targets(task.node)[target];
  auto const right = parent.sum - parent.left;
  auto const& scale = tree.scales[target];
  auto const weights = WeightsOfChildren(tree.params, scale.FromUnits(parent.left),
                                         scale.FromUnits(right), parent.bounds, monotone);
  // Under a monotone constraint, all later weights on one side must stay below the middle of the
  // two children's weights, and those on the other side above it.
  auto const middle = tree.params.vector_leaves || tree.params.rules.midpoint_by_difference
                          ? weights.left + 0.5F * (weights.right - weights.left)
                          : (weights.left + weights.right) / 2;
  WeightBounds const below{parent.bounds.lower, monotone != 0 ? middle : parent.bounds.upper};
  WeightBounds const above{monotone != 0 ? middle : parent.bounds.lower, parent.bounds.upper};
  SetTarget(tree, 2 * task.split_id, target, parent.left, monotone > 0 ? below : above,
            weights.left);
  SetTarget(tree, 2 * task.split_id + 1, target, right, monotone > 0 ? above : below,
            weights.right);
}

/// The part of a shard's row list that the children of `node` may fill. A derived node's rows were
/// never listed, so it has what its sibling left free of their parent's range.
SHARDWOOD_HD RowRange RangeToDivide(TreeView const& tree, std::uint32_t node, NodeRole role,
                                    std::uint32_t shard) {
  auto const own = tree.Range(node, shard);
  if (node == kRoot) return {0, own.end};  // Its own range leaves out the rows of a head start.
  if (role == NodeRole::kBuilt) return own;
  auto const sibling = tree.Range(node ^ 1, shard);
  return node % 2 == 0 ? RowRange{own.begin, sibling.begin} : RowRange{sibling.end, own.end};
}

/// Makes the two children of `task.node`, and the rule that sends its rows to them.
template <typename Team>
SHARDWOOD_HD void Split(Team team, TreeView const& tree, SplitTask task) {
  auto const& nodes = tree.nodes;
  auto const parent = nodes[task.node];
  auto const feature = tree.features[parent.best.feature];
  auto const left = 2 * task.split_id;
  for (auto target = team.Lane(); target < nodes.n_targets; target += team.kSize) {
    SplitTarget(tree, task, feature.monotone, target);
  }
  for (auto shard = team.Lane(); shard < tree.n_shards; shard += team.kSize) {
    auto const share = RangeToDivide(tree, task.node, parent.role, shard);
    tree.Range(left, shard) = {share.begin, share.begin};
    tree.Range(left + 1, shard) = {share.end, share.end};
  }
  for (auto word = team.Lane(); word < nodes.interaction_words; word += team.kSize) {
    nodes.InteractionSets(left)[word] = nodes.InteractionSets(left + 1)[word] =
        nodes.InteractionSets(task.node)[word] &
        tree.feature_interactions[std::size_t{parent.best.feature} * nodes.interaction_words +
                                  word];
  }
  team.Sync();
  auto const scores = NodeScores(team, tree, left, left + 1);
  if (team.Lane() != 0) return;

  auto flags = (parent.default_left ? PartitionRule::kDefaultLeft : 0) |
               (feature.kind != FeatureKind::kNumeric ? PartitionRule::kCategorical : 0);
  for (std::uint32_t side = 0; side < 2; ++side) {
    Node child{.key = parent.key.With(side),
               .score = side == 0 ? scores.left : scores.right,
               .best = SplitCandidate::None(),
               .parent = task.node,
               .slot = task.subtract ? task.slot : task.slot + side,
               .depth = parent.depth + 1,
               .role = NodeRole::kBuilt};
    if (child.depth == tree.params.max_depth) {
      child.role = NodeRole::kLeaf;
    } else if (task.subtract && (side == 0) == (scores.excess_cover > 0)) {
      // The child with the larger sum of hessians, so that the fewer rows are read.
      child.role = NodeRole::kDerived;
      child.slot = parent.slot;
    } else {
      flags |= PartitionRule::kListsLeft << side;
    }
    nodes[left + side] = child;
    tree.partition_rules[left + side] = {};
  }
  nodes[task.node].left = left;
  tree.partition_rules[task.node] = {
      tree.format == BinFormat::kSparse ? feature.first_bin : parent.best.feature, feature.n_bins,
      parent.bin, left << PartitionRule::kFlagBits | flags};
}

/// See `SplitAll`. The children of a node that is not split become `kUnused`.
template <typename Team>
SHARDWOOD_HD void SplitIfWorthIt(Team team, TreeView const& tree, std::uint32_t node) {
  if (IsSplittable(tree.nodes, node, tree.params)) {
    Split(team, tree, {node, node, tree.SlotOfSplit(node), true});
  } else if (team.Lane() == 0 && node >= kRoot) {
    tree.nodes[2 * node] = tree.nodes[2 * node + 1] = {};
  }
}

/// Sets the bits of the categories that the split sends right. `index` counts the node within its
/// step.
template <typename Team>
SHARDWOOD_HD void RecordCategories(Team team, TreeView const& tree, std::uint32_t node,
                                   std::uint32_t index, Feature feature, std::uint32_t scan_index) {
  auto* const words = tree.nodes.Categories(node);
  for (auto word = team.Lane(); word < tree.nodes.category_words; word += team.kSize)
    words[word] = 0;
  team.Sync();
  auto const set = [&](std::uint32_t category) {
    AtomicOr(words + category / 32, CategoryBit(category));
  };
  if (feature.kind == FeatureKind::kOneHot) {
    if (team.Lane() == 0) set(scan_index / 2);
    return;
  }
  // Those set apart at the low end go right. At the high end, all the others do.
  auto const cut = CategoryCut::At(scan_index, feature.n_bins);
  auto const* const categories = CategoryEnds{tree, index, feature}.Categories(cut.end);
  for (auto i = team.Lane(); i <= cut.last; i += team.kSize) set(categories[i].category);
  if (cut.end == End::kLow) return;
  team.Sync();
  for (auto word = team.Lane(); word * 32 < feature.n_bins; word += team.kSize) {
    auto const n_past_end = 32 - std::min(32U, feature.n_bins - word * 32);
    words[word] = ~words[word] & ~0U << n_past_end;
  }
}

/// What `scan.Left` gives, for a histogram with an occupancy bitmap, which has no prefix sums.
template <typename Team>
SHARDWOOD_HD GradientSum AddUpLeft(Team team, FeatureScan const& scan, std::uint32_t n_bins,
                                   std::uint32_t scan_index, GradientSum total) {
  bool const adds_right = scan.DefaultLeft(scan_index);
  auto const boundary = scan.Boundary(scan_index);
  GradientSum sum{0, 0};
  for (auto bin = (adds_right ? boundary : 0) + team.Lane(); bin < (adds_right ? n_bins : boundary);
       bin += team.kSize) {
    sum = sum + scan.Sums(0)[bin];
  }
  sum = team.Reduce(sum, Plus{});
  return adds_right ? total - sum : sum;
}

/// Copies the best of a node's candidates into its record, with all that splitting it will need.
struct ChooseSplit {
  TreeView tree;
  SplitBatch batch;
  bool then_split;

  template <typename Team>
  SHARDWOOD_HD void Record(Team team, std::uint32_t index) const {
    auto const node = batch.FirstNode() + index;
    auto const best_gain_key = tree.nodes[node].best_gain_key;
    auto best = SplitCandidate::None();
    for (std::uint32_t part = 0; best_gain_key != 0 && part < tree.SearchParts(); ++part) {
      auto const* const found = tree.Candidates(index, SplitCandidate::FeatureOf(best_gain_key));
      best = BetterCandidate{}(best, found[part]);
    }
    if (team.Lane() == 0) tree.nodes[node].best = best;
    if (!IsAccepted(tree.params, best.gain, tree.nodes[node].score, tree.nodes.n_targets)) return;

    auto const feature = tree.features[best.feature];
    FeatureScan const scan{tree, node, index, feature};
    auto* const targets = tree.nodes.Targets(node);
    if (tree.occupancy != nullptr) {
      auto const left = AddUpLeft(team, scan, feature.n_bins, best.scan_index, targets->sum);
      if (team.Lane() == 0) targets->left = left;
    } else {
      for (auto target = team.Lane(); target < tree.nodes.n_targets; target += team.kSize) {
        targets[target].left = scan.Left(best.scan_index, target, scan.Missing(target));
      }
    }
    if (feature.kind != FeatureKind::kNumeric) {
      RecordCategories(team, tree, node, index, feature, best.scan_index);
    }
    if (team.Lane() != 0) return;
    tree.nodes[node].bin = scan.Boundary(best.scan_index);
    tree.nodes[node].default_left = scan.DefaultLeft(best.scan_index);
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const index = static_cast<std::uint32_t>(item);
    if (tree.nodes[batch.FirstNode() + index].role >= NodeRole::kBuilt) Record(team, index);
    team.Sync();
    if (then_split) SplitIfWorthIt(team, tree, batch.FirstNode() + index);
  }
};

struct SplitEach {
  TreeView tree;
  SplitBatch batch;
  SplitTask const* tasks;  ///< If null, each node of `batch` is split if that is worth it.

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    if (tasks != nullptr) {
      Split(team, tree, tasks[item]);
    } else {
      SplitIfWorthIt(team, tree, batch.FirstNode() + static_cast<std::uint32_t>(item));
    }
  }
};

}  // namespace

void SumRoot(Stream& stream, TreeView const& tree, std::size_t n_rows) {
  // This many teams fill a GPU. More would only contend for the totals.
  constexpr std::size_t kGpuTeams = 8192;
  auto const n_values = n_rows * tree.nodes.n_targets * tree.trees.count;
  auto const tile_rows =
      stream.IsGpu() ? RoundUp(n_values / kGpuTeams + 1, 256) : 2 * kDefaultGrain;
  ForEachTeamInEachTree(stream, DivRoundUp(n_rows, tile_rows) * tree.nodes.n_targets,
                        SumRootTile{tree, n_rows, tile_rows});
}

void SumRootFromBins(Stream& stream, TreeView const& tree) {
  ForEachTeamInEachTree(stream, tree.nodes.n_targets, SumRootBins{tree}, kNodeGrain);
}

void FinishRoot(Stream& stream, TreeView const& tree) {
  ForEachTeamInEachTree(stream, 1, SetRootStats{tree});
}

void ChooseSplits(Stream& stream, TreeView const& tree, SplitBatch batch, bool then_split) {
  ForEachTeamInEachTree(stream, batch.Nodes(), ChooseSplit{tree, batch, then_split}, kNodeGrain);
}

void SplitAll(Stream& stream, TreeView const& tree, SplitBatch batch) {
  ForEachTeamInEachTree(stream, batch.Nodes(), SplitEach{tree, batch, nullptr}, kNodeGrain);
}

void SplitSome(Stream& stream, TreeView const& tree, std::span<SplitTask const> tasks) {
  ForEachTeamInEachTree(stream, tasks.size(), SplitEach{tree, {}, tasks.data()}, kNodeGrain);
}

}  // namespace shardwood

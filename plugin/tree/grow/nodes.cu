// Making nodes: the root, and the children of a chosen split.
#include <limits>

#include "runtime/team.h"
#include "tree/split/scan.h"
#include "tree/grow/steps.h"

namespace shardwood {
namespace {

constexpr std::size_t kNodeGrain = 16;

SHARDWOOD_HD void SetTarget(TreeView const& tree, std::uint32_t node, std::uint32_t target, Sum sum,
                            Bounds bounds, float weight) {
  auto const real = tree.scales[target].FromUnits(sum);
  tree.nodes.Targets(node)[target] = {sum,    {0, 0}, real.hess,
                                      bounds, weight, bounds.Clamp(Weight(tree.params, real))};
}

/// Adds up over the targets in order, so one member does it all.
SHARDWOOD_HD double NodeScore(TreeView const& tree, std::uint32_t node) {
  auto const& params = tree.params;
  double score = 0;
  for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
    auto const& own = tree.nodes.Targets(node)[target];
    auto const real = tree.scales[target].FromUnits(own.sum);
    if (params.rules.double_scores) {
      score += tree.has_monotone ? Score(params, real, own.own_weight) : BestScore(params, real);
    } else if (params.vector_leaves) {
      score += Score(params, real, own.weight);
    } else if (real.hess > 0) {
      score += static_cast<float>(Score(params, real, own.weight));
    }
  }
  return score;
}

struct MakeRoot {
  TreeView tree;
  std::int64_t const* counts;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t /*only*/) const {
    Node root{.key = tree.key.For(Purpose::kNodeColumns), .role = Role::kBuilt, .finite = true};
    for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
      auto const scale =
          ChooseScale(team, counts + std::size_t{target} * kClassesPerTarget, tree.params);
      if (team.Lane() == 0) tree.scales[target] = scale;
      root.wide = root.wide || scale.wide;
      root.finite = root.finite && scale.finite;
    }
    for (auto shard = team.Lane(); shard < tree.n_shards; shard += team.kSize) {
      tree.Range(kRoot, shard) = {0, tree.shards[shard].n_rows};
    }
    for (auto word = team.Lane(); word < tree.nodes.group_words; word += team.kSize) {
      tree.nodes.Groups(kRoot)[word] = ~0U;
    }
    if (team.Lane() != 0) return;
    tree.nodes[kRoot ^ 1] = {};
    tree.nodes[kRoot] = root;
    tree.rules[kRoot] = {};
  }
};

/// Several rows an item, so that fewer warps meet in the two totals.
struct RowUnits {
  static constexpr std::size_t kRows = 8;
  GradientPair const* pairs;
  Scale const* scale;
  std::size_t n_rows;

  SHARDWOOD_HD Totals<2> operator()(std::size_t item) const {
    auto const own_scale = *scale;
    Sum sum{0, 0};
    for (std::size_t k = 0; k < kRows; ++k) {
      auto const row = item + k * DivRoundUp(n_rows, kRows);
      sum = sum + own_scale.ToUnits(row < n_rows ? pairs[row] : GradientPair{0, 0});
    }
    return {sum.grad, sum.hess};
  }
};

struct WeighRoot {
  TreeView tree;

  SHARDWOOD_HD void operator()(std::size_t /*only*/) const {
    constexpr auto kLargest = std::numeric_limits<float>::max();
    for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
      auto const sum = tree.Histogram(0, target)[tree.n_bins];
      SetTarget(tree, kRoot, target, sum, {-kLargest, kLargest},
                Weight(tree.params, tree.scales[target].FromUnits(sum)));
    }
    tree.nodes[kRoot].score = NodeScore(tree, kRoot);
  }
};

/// Sets the sums, weights and bounds of a node's children for one target.
SHARDWOOD_HD void SplitTarget(TreeView const& tree, Order order, int monotone,
                              std::uint32_t target) {
  auto const parent = tree.nodes.Targets(order.node)[target];
  auto const right = parent.sum - parent.left;
  auto const& scale = tree.scales[target];
  auto const weights = WeighChildren(tree.params, scale.FromUnits(parent.left),
                                     scale.FromUnits(right), parent.bounds, monotone);
  auto const middle = tree.params.vector_leaves || tree.params.rules.midpoint_by_difference
                          ? weights.left + 0.5F * (weights.right - weights.left)
                          : (weights.left + weights.right) / 2;
  Bounds const below{parent.bounds.lower, monotone != 0 ? middle : parent.bounds.upper};
  Bounds const above{monotone != 0 ? middle : parent.bounds.lower, parent.bounds.upper};
  SetTarget(tree, 2 * order.job, target, parent.left, monotone > 0 ? below : above, weights.left);
  SetTarget(tree, 2 * order.job + 1, target, right, monotone > 0 ? above : below, weights.right);
}

/// A derived node was never listed: its share is what its sibling left of their parent's.
SHARDWOOD_HD RowRange ShareOf(TreeView const& tree, std::uint32_t node, Role role,
                              std::uint32_t shard) {
  auto const own = tree.Range(node, shard);
  if (role == Role::kBuilt) return own;
  auto const sibling = tree.Range(node ^ 1, shard);
  return node % 2 == 0 ? RowRange{own.begin, sibling.begin} : RowRange{sibling.end, own.end};
}

template <typename Team>
SHARDWOOD_HD void Split(Team team, TreeView const& tree, Order order) {
  auto const& nodes = tree.nodes;
  auto const parent = nodes[order.node];
  auto const feature = tree.features[parent.best.feature];
  auto const left = 2 * order.job;
  for (auto target = team.Lane(); target < nodes.n_targets; target += team.kSize) {
    SplitTarget(tree, order, feature.monotone, target);
  }
  for (auto shard = team.Lane(); shard < tree.n_shards; shard += team.kSize) {
    auto const share = ShareOf(tree, order.node, parent.role, shard);
    tree.Range(left, shard) = {share.begin, share.begin};
    tree.Range(left + 1, shard) = {share.end, share.end};
  }
  for (auto word = team.Lane(); word < nodes.group_words; word += team.kSize) {
    nodes.Groups(left)[word] = nodes.Groups(left + 1)[word] =
        nodes.Groups(order.node)[word] &
        tree.feature_groups[std::size_t{parent.best.feature} * nodes.group_words + word];
  }
  team.Sync();
  if (team.Lane() != 0) return;

  double excess_on_left = 0;
  for (std::uint32_t target = 0; target < nodes.n_targets; ++target) {
    excess_on_left += nodes.Targets(left)[target].cover - nodes.Targets(left + 1)[target].cover;
  }
  auto flags = (parent.default_left ? Rule::kDefaultLeft : 0) |
               (feature.kind != FeatureKind::kNumeric ? Rule::kCategorical : 0);
  for (std::uint32_t side = 0; side < 2; ++side) {
    Node child{.key = parent.key.With(side),
               .score = NodeScore(tree, left + side),
               .best = Candidate::None(),
               .parent = order.node,
               .slot = order.subtract ? order.slot : order.slot + side,
               .depth = parent.depth + 1,
               .role = Role::kBuilt};
    if (child.depth == tree.params.max_depth) {
      child.role = Role::kLeaf;
    } else if (order.subtract && (side == 0) == (excess_on_left > 0)) {
      child.role = Role::kDerived;
      child.slot = parent.slot;
    } else {
      flags |= Rule::kListsLeft << side;
    }
    nodes[left + side] = child;
    tree.rules[left + side] = {};
  }
  nodes[order.node].left = left;
  tree.rules[order.node] = {
      tree.format == BinFormat::kSparse ? feature.first_bin : parent.best.feature, feature.n_bins,
      parent.bin, left << Rule::kFlagBits | flags};
}

template <typename Team>
SHARDWOOD_HD void SplitIfWorthIt(Team team, TreeView const& tree, std::uint32_t node) {
  if (IsSplittable(tree.nodes, node, tree.params)) {
    Split(team, tree, {node, node, node, true});
  } else if (team.Lane() == 0 && node >= kRoot) {
    tree.nodes[2 * node] = tree.nodes[2 * node + 1] = {};
  }
}

template <typename Team>
SHARDWOOD_HD void MarkCategories(Team team, TreeView const& tree, std::uint32_t node,
                                 std::uint32_t index, Feature feature, std::uint32_t order,
                                 FeatureScan const& scan) {
  auto* const words = tree.nodes.Categories(node);
  for (auto word = team.Lane(); word < tree.nodes.category_words; word += team.kSize)
    words[word] = 0;
  team.Sync();
  bool const one_hot = feature.kind == FeatureKind::kOneHot;
  for (auto i = team.Lane(); i < (one_hot ? 1 : scan.Boundary(order)); i += team.kSize) {
    std::uint32_t const category =
        one_hot
            ? order / 2
            : tree.sorted[std::size_t{index} * tree.n_sorted + feature.first_sorted + i].category;
    AtomicOr(words + category / 32, CategoryBit(category));
  }
}

/// `scan.Left`, for a marked histogram, which holds no running sums.
template <typename Team>
SHARDWOOD_HD Sum AddUpLeft(Team team, FeatureScan const& scan, std::uint32_t n_bins,
                           std::uint32_t order, Sum total) {
  bool const adds_right = scan.DefaultLeft(order);
  auto const boundary = scan.Boundary(order);
  Sum sum{0, 0};
  for (auto bin = (adds_right ? boundary : 0) + team.Lane(); bin < (adds_right ? n_bins : boundary);
       bin += team.kSize) {
    sum = sum + scan.Sums(0)[bin];
  }
  sum = team.Reduce(sum, [](Sum a, Sum b) { return a + b; });
  return adds_right ? total - sum : sum;
}

struct Choose {
  TreeView tree;
  Jobs jobs;
  bool then_split;

  template <typename Team>
  SHARDWOOD_HD void Record(Team team, std::uint32_t index) const {
    auto const node = jobs.FirstNode() + index;
    auto const leader = tree.nodes[node].leader;
    auto const* const candidates = tree.candidates + std::size_t{index} * tree.n_features;
    auto const best = leader != 0 ? candidates[Candidate::FeatureOf(leader)] : Candidate::None();
    if (team.Lane() == 0) tree.nodes[node].best = best;
    if (!IsAccepted(tree.params, best.gain, tree.nodes[node].score, tree.nodes.n_targets)) return;

    auto const feature = tree.features[best.feature];
    FeatureScan const scan{tree, node, index, feature};
    auto* const targets = tree.nodes.Targets(node);
    if (tree.marks != nullptr) {
      auto const left = AddUpLeft(team, scan, feature.n_bins, best.order, targets->sum);
      if (team.Lane() == 0) targets->left = left;
    } else {
      for (auto target = team.Lane(); target < tree.nodes.n_targets; target += team.kSize) {
        targets[target].left = scan.Left(best.order, target, scan.Missing(target));
      }
    }
    if (feature.kind != FeatureKind::kNumeric) {
      MarkCategories(team, tree, node, index, feature, best.order, scan);
    }
    if (team.Lane() != 0) return;
    tree.nodes[node].bin = scan.Boundary(best.order);
    tree.nodes[node].default_left = scan.DefaultLeft(best.order);
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const index = static_cast<std::uint32_t>(item);
    if (tree.nodes[jobs.FirstNode() + index].role >= Role::kBuilt) Record(team, index);
    team.Sync();
    if (then_split) SplitIfWorthIt(team, tree, jobs.FirstNode() + index);
  }
};

struct SplitEach {
  TreeView tree;
  Jobs jobs;
  Order const* orders;  ///< Null: the nodes of `jobs`.

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    if (orders != nullptr) {
      Split(team, tree, orders[item]);
    } else {
      SplitIfWorthIt(team, tree, jobs.FirstNode() + static_cast<std::uint32_t>(item));
    }
  }
};

}  // namespace

void StartTree(Stream& stream, TreeView const& tree, std::int64_t const* counts) {
  ForEachTeam(stream, 1, MakeRoot{tree, counts});
}

void SumRoot(Stream& stream, TreeView const& tree, std::size_t n_rows) {
  for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
    Accumulate<Op::kSum, 2>(
        stream, DivRoundUp(n_rows, RowUnits::kRows),
        RowUnits{tree.gradients.Of(target), tree.scales + target, n_rows},
        reinterpret_cast<std::int64_t*>(tree.Histogram(0, target) + tree.n_bins));
  }
}

void FinishRoot(Stream& stream, TreeView const& tree) { ForEach(stream, 1, WeighRoot{tree}); }

void ChooseSplits(Stream& stream, TreeView const& tree, Jobs jobs, bool then_split) {
  ForEachTeam(stream, jobs.Nodes(), Choose{tree, jobs, then_split}, kNodeGrain);
}

void SplitAll(Stream& stream, TreeView const& tree, Jobs jobs) {
  ForEachTeam(stream, jobs.Nodes(), SplitEach{tree, jobs, nullptr}, kNodeGrain);
}

void SplitSome(Stream& stream, TreeView const& tree, std::span<Order const> orders) {
  ForEachTeam(stream, orders.size(), SplitEach{tree, {}, orders.data()}, kNodeGrain);
}

}  // namespace shardwood

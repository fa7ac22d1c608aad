#include "tree/grow/assemble.h"

#include <cmath>
#include <span>

#include "runtime/error.h"
#include "tree/grow/plan.h"

namespace shardwood {
namespace {

/// XGBoost passes over a split whose gain overflows, and so learns little or nothing.
void RequireFinite(double gain) {
  if (!std::isinf(gain)) return;
  Fail("The gradients are too large: a split's gain, which grows with their square, overflows the ",
       "32-bit float in which a model holds it. Scale down the labels, or else the weights or the ",
       "gradients of a custom objective.");
}

Tree::Split DescribeSplit(NodeTable const& nodes, std::uint32_t node, int id,
                          FeatureSummary const& features) {
  auto const& record = nodes[node];
  auto const feature = record.best.feature;
  Tree::Split split{id, feature, 0, {}, record.default_left, record.best.gain};
  if (features.categorical[feature] != 0) {
    split.categories.assign(nodes.Categories(node),
                            nodes.Categories(node) + DivRoundUp(features.cuts.Bins(feature), 32));
  } else {
    split.threshold = record.bin == 0
                          ? static_cast<float>(-kInfinity)
                          : features.cuts.values[features.cuts.starts[feature] + record.bin - 1];
  }
  return split;
}

}  // namespace

Tree AssembleTree(NodeTable const& nodes, std::size_t n_nodes, TreeParams const& params,
                  FeatureSummary const& features, std::vector<int>* out_leaves) {
  Tree tree{nodes.n_targets, nodes.n_targets};
  auto& ids = *out_leaves;
  ids.assign(n_nodes, -1);
  auto const append = [&](std::uint32_t node) {
    ids[node] = static_cast<int>(tree.Nodes());
    auto& cover = tree.covers.emplace_back(0);
    for (auto const& target : std::span{nodes.Targets(node), nodes.n_targets}) {
      cover += target.cover;
      tree.weights.push_back(target.weight);
      tree.own_weights.push_back(target.own_weight);
      tree.values.push_back(target.Value(params.learning_rate));
    }
  };
  // If the root's score overflows, each gain is infinity minus infinity, which never wins.
  auto const score = nodes[kRoot].score;
  RequireFinite(params.split.rules.double_scores ? score : static_cast<float>(score));
  append(kRoot);
  for (auto const node : ReplaySplitOrder(nodes, params)) {
    RequireFinite(nodes[node].best.gain);
    tree.splits.push_back(DescribeSplit(nodes, node, ids[node], features));
    append(nodes[node].left);
    append(nodes[node].left + 1);
  }
  // The rows of a node that the tree does not keep belong to the leaf above it. One pass finds that
  // leaf, because parents come before their children.
  for (std::uint32_t node = 0; node < n_nodes; ++node) {
    if (ids[node] < 0)
      ids[node] = nodes[node].role == NodeRole::kUnused ? 0 : ids[nodes[node].parent];
  }
  return tree;
}

}  // namespace shardwood

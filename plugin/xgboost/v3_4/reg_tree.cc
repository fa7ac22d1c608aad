// Writes grown trees with the calls of XGBoost 3.4.
#include "xgboost/common/reg_tree.h"

#include <vector>

namespace shardwood::adapter {
namespace {

void WriteScalarTree(Tree const& tree, xgboost::RegTree* out) {
  auto const cover = [&](std::size_t node) { return static_cast<float>(tree.covers[node]); };
  out->Stat(0).sum_hess = cover(0);
  out->Stat(0).base_weight = tree.weights[0];
  (*out)[0].SetLeaf(tree.values[0]);
  std::size_t left = 1;
  for (auto const& split : tree.splits) {
    if (split.categories.empty()) {
      out->ExpandNode(split.node, split.feature, split.threshold, split.default_left,
                      tree.own_weights[split.node], tree.values[left], tree.values[left + 1],
                      split.gain, cover(split.node), cover(left), cover(left + 1));
    } else {
      out->ExpandCategorical(split.node, split.feature, split.categories, split.default_left,
                             tree.own_weights[split.node], tree.values[left], tree.values[left + 1],
                             split.gain, cover(split.node), cover(left), cover(left + 1));
    }
    left += 2;
  }
}

void WriteVectorTree(Tree const& tree, float learning_rate, xgboost::Context const* ctx,
                     xgboost::RegTree* out) {
  auto const cpu = ctx->MakeCPU();
  auto const row = [&](std::vector<float> const& all, std::size_t node) {
    return xgboost::common::Span<float const>{&all[node * tree.n_targets], tree.n_targets};
  };
  std::vector<float> root;
  for (auto const weight : row(tree.weights, 0)) root.push_back(weight * learning_rate);
  out->SetRoot(xgboost::linalg::MakeVec(std::as_const(root).data(), root.size()),
               static_cast<float>(tree.covers[0]));

  std::size_t left = 1;
  for (auto const& split : tree.splits) {
    xgboost::tree::ExpandBatch batch{learning_rate};
    batch.Push(split.node, split.feature, split.threshold, split.default_left,
               row(tree.own_weights, split.node), row(tree.weights, left),
               row(tree.weights, left + 1), split.gain, tree.covers[left], tree.covers[left + 1],
               split.categories);
    out->Expand(&cpu, batch);
    left += 2;
  }
  auto const leaves = LeavesOf(tree);
  auto const values = ValuesOf(tree, leaves);
  out->SetLeaves(leaves, values);
}

}  // namespace

void WriteTree(Tree const& tree, float learning_rate, xgboost::Context const* ctx,
               xgboost::RegTree* out) {
  if (out->IsMultiTarget()) {
    WriteVectorTree(tree, learning_rate, ctx, out);
  } else {
    WriteScalarTree(tree, out);
  }
}

}  // namespace shardwood::adapter

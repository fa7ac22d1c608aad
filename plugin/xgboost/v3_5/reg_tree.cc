// Writes grown trees with the calls of XGBoost 3.5, whose base weights leave out the learning rate.
#include "xgboost/common/reg_tree.h"

#include <vector>

namespace shardwood::adapter {
namespace {

void WriteScalarTree(Tree const& tree, xgboost::RegTree* out) {
  auto const cover = [&](std::size_t node) { return static_cast<float>(tree.covers[node]); };
  out->SetRoot(tree.weights[0], cover(0));
  std::size_t left = 1;
  for (auto const& split : tree.splits) {
    out->Expand({{split.node, split.feature, split.threshold, split.default_left, split.categories},
                 {tree.own_weights[split.node], cover(split.node)},
                 {tree.weights[left], cover(left)},
                 {tree.weights[left + 1], cover(left + 1)},
                 split.gain});
    left += 2;
  }
  for (auto const leaf : LeavesOf(tree)) (*out)[leaf].SetLeaf(tree.values[leaf]);
}

void WriteVectorTree(Tree const& tree, xgboost::Context const* ctx, xgboost::RegTree* out) {
  auto const cpu = ctx->MakeCPU();
  auto const row = [&](std::vector<float> const& all, std::size_t node) {
    return xgboost::common::Span<float const>{&all[node * tree.n_targets], tree.n_targets};
  };
  out->SetRoot(xgboost::linalg::MakeVec(tree.weights.data(), tree.n_targets),
               static_cast<float>(tree.covers[0]));
  std::size_t left = 1;
  for (auto const& split : tree.splits) {
    out->Expand(
        &cpu, {{{split.node, split.feature, split.threshold, split.default_left, split.categories},
                {row(tree.own_weights, split.node), tree.covers[left] + tree.covers[left + 1]},
                {row(tree.weights, left), tree.covers[left]},
                {row(tree.weights, left + 1), tree.covers[left + 1]},
                split.gain}});
    left += 2;
  }
  auto const leaves = LeavesOf(tree);
  auto const values = ValuesOf(tree, leaves);
  out->FinalizeLeaves(leaves, values, 1);  // The values hold the learning rate already.
}

}  // namespace

void WriteTree(Tree const& tree, float, xgboost::Context const* ctx, xgboost::RegTree* out) {
  if (out->IsMultiTarget()) {
    WriteVectorTree(tree, ctx, out);
  } else {
    WriteScalarTree(tree, out);
  }
}

}  // namespace shardwood::adapter

// Writes a grown tree into XGBoost's model.
#pragma once

#include <xgboost/context.h>
#include <xgboost/tree_model.h>

#include <vector>

#include "tree/tree.h"

namespace shardwood::adapter {

/// Fills an empty tree, with the statistics that `hist` would give. Each release defines it.
void WriteTree(Tree const& tree, float learning_rate, xgboost::Context const* ctx,
               xgboost::RegTree* out);

/// The ids of the leaves, ascending.
inline std::vector<xgboost::bst_node_t> LeavesOf(Tree const& tree) {
  std::vector<bool> is_split(tree.Nodes());
  for (auto const& split : tree.splits) is_split[split.node] = true;
  std::vector<xgboost::bst_node_t> leaves;
  for (std::size_t node = 0; node < tree.Nodes(); ++node) {
    if (!is_split[node]) leaves.push_back(static_cast<xgboost::bst_node_t>(node));
  }
  return leaves;
}

/// [leaf][output]
inline std::vector<float> ValuesOf(Tree const& tree,
                                   std::vector<xgboost::bst_node_t> const& leaves) {
  std::vector<float> values;
  for (auto const leaf : leaves) {
    auto const* const first = &tree.values[leaf * tree.n_outputs];
    values.insert(values.end(), first, first + tree.n_outputs);
  }
  return values;
}

}  // namespace shardwood::adapter

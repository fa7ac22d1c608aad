// Turns the nodes that the devices have grown into a `Tree`, with XGBoost's node ids.
#pragma once

#include <cstddef>
#include <vector>

#include "data/bins/bins.h"
#include "tree/grow/node_table.h"
#include "tree/tree.h"

namespace shardwood {

/// `nodes` is a copy in host memory. It may have splits that `max_leaves` rules out, which are
/// dropped. `out_leaves` gets, for each of its `n_nodes` nodes, the tree's node that holds its
/// rows.
Tree AssembleTree(NodeTable const& nodes, std::size_t n_nodes, TreeParams const& params,
                  FeatureSummary const& features, std::vector<int>* out_leaves);

}  // namespace shardwood

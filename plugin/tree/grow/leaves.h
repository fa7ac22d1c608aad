// What happens to rows once their tree is complete.
#pragma once

#include <cstdint>
#include <vector>

#include "tree/histogram/exchange.h"
#include "tree/tree.h"

namespace shardwood {

/// Where a finished tree's rows are. They may still stand one level above their leaves: that last
/// move is fused with whatever is done to them here.
struct LeafRows {
  BinnedMatrix const* bins = nullptr;
  Workspaces const* spaces = nullptr;
  bool have_moved = false;  ///< If not, all stand at the root, and their positions are not set.
  std::vector<int>
      leaves;  ///< For each of the devices' nodes, the tree's node that holds its rows.
};

/// The outputs of one tree: each row's margins from `first` on.
struct MarginSlice {
  Column<float>* all = nullptr;
  std::size_t first = 0;
};

/// Queues adding each row's leaf to its `margins`.
void AddLeaves(LeafRows const& rows, Tree const& tree, MarginSlice margins);

/// The same without the host's tree, if that keeps all of the devices' nodes and their weights.
void AddLastNodes(LeafRows const& rows, float learning_rate, MarginSlice margins);

/// Each global row's leaf.
std::vector<int> LeafOfEachRow(LeafRows const& rows);

/// Sets the leaves' values from other gradients than those that chose the splits.
void RefitLeaves(LeafRows const& rows, GradientSlice gradients, TreeParams const& params,
                 Tree* tree);

}  // namespace shardwood

// What is done with the rows once their tree is complete: updating margins, reporting each row's
// leaf, and computing leaf values from other gradients.
#pragma once

#include <cstdint>
#include <vector>

#include "collective/communicator.h"
#include "tree/grow/workspace.h"
#include "tree/tree.h"

namespace shardwood {

/// Where the rows of a finished tree are. They may still be one level above their leaves, because
/// no step partitions them after the last splits. Each function below makes that move as it goes.
struct LeafRows {
  BinnedMatrix const* bins = nullptr;
  Workspaces const* workspaces = nullptr;
  bool have_moved = false;  ///< If not, all rows are at the root, and no position is set.
  /// For each node of the last tree's `NodeTable`, the node of the `Tree` that holds its rows.
  std::vector<int> leaves;
};

/// Queues adding each row's leaf to its margins of the tree's group. The tree has grown alone.
void AddLeaves(LeafRows const& rows, Tree const& tree, Column<float>* margins);

/// The same for a batch of trees, from the weights in the devices' node table, so that it need not
/// wait. Only for trees that keep every split that the devices made, and are not refitted.
void AddLeavesFromNodeTable(LeafRows const& rows, float learning_rate, Column<float>* margins);

/// The leaf of each row of this process, in the last tree.
std::vector<int> LeafOfEachRow(LeafRows const& rows);

/// Sets the leaves' values from other gradients than those that chose the splits.
void RefitLeaves(Communicator& comm, LeafRows const& rows, GradientSlice gradients,
                 TreeParams const& params, Tree* tree);

}  // namespace shardwood

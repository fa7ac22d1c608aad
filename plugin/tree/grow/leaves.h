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
  /// For each node of the `NodeTable`, the node of the `Tree` that holds its rows.
  std::vector<int> leaves;
};

/// The outputs of one tree: each row's margins from `first` on.
struct MarginSlice {
  Column<float>* all = nullptr;
  std::size_t first = 0;
};

/// Queues adding each row's leaf to its `margins`.
void AddLeaves(LeafRows const& rows, Tree const& tree, MarginSlice margins);

/// The same from the weights in the devices' node table, so that it need not wait for a `Tree`.
/// Only for a tree that keeps every split that the devices made, and whose leaves are not refitted.
void AddLeavesFromNodeTable(LeafRows const& rows, float learning_rate, MarginSlice margins);

/// The leaf of each row of this process.
std::vector<int> LeafOfEachRow(LeafRows const& rows);

/// Sets the leaves' values from other gradients than those that chose the splits.
void RefitLeaves(Communicator& comm, LeafRows const& rows, GradientSlice gradients,
                 TreeParams const& params, Tree* tree);

}  // namespace shardwood

// Which nodes each step splits, decided on the host from a copy of the node table.
//
// Under `max_leaves`, XGBoost splits one node at a time, which would cost us a step for each leaf.
// A step here splits every node that XGBoost's order may yet reach. Replaying that order afterwards
// keeps only the splits that it does reach. So the tree is the same, and the number of steps is
// about its depth.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tree/grow/node_table.h"
#include "tree/grow/steps.h"

namespace shardwood {

struct Step {
  SplitBatch batch;
  std::vector<std::uint32_t> slots;  ///< The first new slot of each split, and then the end.
  std::vector<SplitTask> tasks;      ///< Empty if the devices plan the steps.
};

/// The nodes that XGBoost would split, in the order in which it would. The list can have a node
/// that the devices have not split yet, but not that node's children, which are still unknown.
std::vector<std::uint32_t> ReplaySplitOrder(NodeTable const& nodes, TreeParams const& params);

class StepPlanner {
 public:
  /// At most `n_slots` histograms are stored, two or more.
  StepPlanner(TreeParams const& params, std::size_t n_slots) : params_{params}, n_slots_{n_slots} {}

  /// The step after `done`, whose nodes must be in `nodes`. It is empty once no more histograms are
  /// needed.
  Step Next(NodeTable const& nodes, SplitBatch done);
  /// The splits at the depth limit. They are made last, because their children need no histograms.
  Step Last(NodeTable const& nodes);

 private:
  /// Whether the children of `node` would be at the depth limit.
  [[nodiscard]] bool HasFinalChildren(Node const& node) const;
  /// Numbers the split of `node`, and notes its children in the host's copy of the table.
  std::uint32_t NumberSplit(NodeTable const& nodes, std::uint32_t node);

  TreeParams const& params_;
  std::size_t n_slots_;
  std::vector<std::uint32_t> wanted_;  ///< Nodes that are waiting to be split.
  std::uint32_t next_split_ = 1;
  std::uint32_t next_slot_ = 1;
  /// The first split since the slots last ran out. Most nodes of earlier ones have lost their
  /// slots.
  std::uint32_t first_stored_split_ = 0;
};

}  // namespace shardwood

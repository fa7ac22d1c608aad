// Which nodes to split, decided on the host from a copy of their records.
//
// Stock splits one node at a time under a limit on leaves. The devices instead split, in one step,
// every node that this order may yet reach. Replaying the order afterwards keeps just those that it
// does reach, so the tree is the same and the steps number about its depth, not its leaves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/bins/bins.h"
#include "tree/grow/state.h"
#include "tree/grow/steps.h"
#include "tree/tree.h"

namespace shardwood {

struct Step {
  Jobs jobs;
  std::vector<std::uint32_t> slots;  ///< Each job's first built slot, and then the end.
  std::vector<Order> orders;         ///< Empty where the devices plan for themselves.
};

/// The nodes that stock would split, in its order. A node that the devices have not split yet
/// counts, but its children cannot.
std::vector<std::uint32_t> ReplayOrder(Records const& nodes, TreeParams const& params);

class Planner {
 public:
  /// At most `n_slots` histograms are stored, two or more.
  Planner(TreeParams const& params, std::size_t n_slots) : params_{params}, n_slots_{n_slots} {}

  /// The step after `done`, whose nodes are in `nodes`. It has no jobs when no histogram is needed.
  Step Next(Records const& nodes, Jobs done);
  /// The splits at the depth limit. They are made last, because their children need no histograms.
  Step Last(Records const& nodes);

 private:
  [[nodiscard]] bool HasFinalChildren(Node const& node) const;
  std::uint32_t TakeJob(Records const& nodes, std::uint32_t node);

  TreeParams const& params_;
  std::size_t n_slots_;
  std::vector<std::uint32_t> wanted_;
  std::uint32_t next_job_ = 1;
  std::uint32_t next_slot_ = 1;
  std::uint32_t first_stored_job_ = 0;  ///< Most slots of earlier jobs have been reused.
};

/// `out_leaves` gets, for each of the devices' `n_nodes` nodes, the tree's node that holds its
/// rows.
Tree Assemble(Records const& nodes, std::size_t n_nodes, TreeParams const& params,
              FeatureSummary const& features, std::vector<int>* out_leaves);

}  // namespace shardwood

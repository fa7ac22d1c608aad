// The start of a tree: the ranks agree on the fixed point for its gradients, and make its root.
//
// That takes an exchange, during which the devices have nothing else to do. Between machines the
// wait is long enough to use. The scale seldom changes from one tree to the next, so a device can
// take a head start: it adds its first rows to the root's histogram with the last tree's scale. If
// the new scale turns out the same, the root's step skips those rows. Otherwise their sums are
// cleared.
#pragma once

#include "collective/group_rank.h"
#include "tree/grow/workspace.h"

namespace shardwood {

/// Queues all that comes before the root's step, and clears the first `n_slots` slots.
void StartTree(GroupRank& self, Workspace& workspace, std::size_t n_slots);

}  // namespace shardwood

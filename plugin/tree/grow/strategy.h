// How the next trees will grow, which follows from their parameters and from memory. None of it
// changes a model. docs/tree-growth.md describes the limits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collective/communicator.h"
#include "tree/grow/workspace.h"

namespace shardwood {

struct GrowthStrategy {
  std::size_t n_slots;    ///< How many histograms a device may store for a tree: at least two.
  bool devices_plan;      ///< Whether the devices plan the steps themselves.
  std::uint32_t n_trees;  ///< How many trees grow together.
  /// In how many parts the devices build the last level of histograms: a power of two.
  std::uint32_t n_last_parts = 1;
};

/// The first part of the splits whose children are the last of a complete tree to get histograms.
SplitBatch FirstOfLastParts(int depth, std::uint32_t n_parts);
/// The slots that a tree takes if the devices plan it, and build its last level in `n_parts`.
std::size_t SlotsOfCompleteTree(int depth, std::uint32_t n_parts);

/// At most `most_trees` may grow together. All workers get the same result, without talking. They
/// must hold the `CollectiveLock`.
GrowthStrategy ChooseStrategy(Communicator const& comm, BinnedMatrix const& bins,
                              Workspaces const& workspaces, TreeParams const& params,
                              std::size_t n_targets, std::uint32_t most_trees);

}  // namespace shardwood

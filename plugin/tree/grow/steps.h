// The parts of a growth step that have one source for the CPU and the GPU. Each only queues its
// work.
//
// A step runs `PartitionRows` and `BuildHistograms`, which have a version for each, and adds up the
// histograms of all devices. Then come `SampleColumns`, `SearchFeatures` and `ChooseSplits`.
// `SplitAll` or `SplitSome` makes the nodes of the next step. Each serves all trees of the view.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// Adds the device's `n_rows` rows to the totals in the root's histogram.
void SumRoot(Stream& stream, TreeView const& tree, std::size_t n_rows);
/// The same from the bins of `tree.complete_feature`, once that histogram is built.
void SumRootFromBins(Stream& stream, TreeView const& tree);

/// Gives the root its sums and weights, once those totals are summed over all devices.
void FinishRoot(Stream& stream, TreeView const& tree);

/// Draws the columns of the nodes that `batch` made, into `tree.column_keys`.
void SampleColumns(Stream& stream, TreeView const& tree, SplitBatch batch);
/// The key of a column that a node may not use, and the higher one if no node of the tree may.
constexpr std::uint64_t kColumnLeftOut = UINT64_MAX - 1;
constexpr std::uint64_t kColumnLeftOutOfTree = UINT64_MAX;

/// Gets the histograms of the `kDerived` nodes by subtraction, and finds each feature's best split
/// at each node of `batch`.
void SearchFeatures(Stream& stream, TreeView const& tree, SplitBatch batch);

/// Gives each node the best of those splits. With `then_split`, also does `SplitAll`.
void ChooseSplits(Stream& stream, TreeView const& tree, SplitBatch batch, bool then_split);

/// Splits every node of `batch` that is worth it. The split of node n gets the number n, and its
/// built child gets `tree.SlotOfSplit(n)`, so the host need not plan anything.
void SplitAll(Stream& stream, TreeView const& tree, SplitBatch batch);

/// An instruction to split one node.
struct SplitTask {
  std::uint32_t node;
  std::uint32_t split_id;  ///< The children are the nodes 2 * split_id and the next.
  std::uint32_t slot;      ///< For the built child. If both are built, the right one gets the next.
  bool subtract;           ///< Whether the node's histogram is still stored, to derive a child's.
};

/// Splits the nodes that the host has picked. `tasks` lies in the device's memory.
void SplitSome(Stream& stream, TreeView const& tree, std::span<SplitTask const> tasks);

}  // namespace shardwood

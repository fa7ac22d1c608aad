// The parts of a growth step that have one source for both back ends. Each only queues its work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/stream.h"
#include "tree/grow/state.h"

namespace shardwood {

/// Chooses the scales from the global `counts` of magnitudes, and makes the root.
void StartTree(Stream& stream, TreeView const& tree, std::int64_t const* counts);

/// Adds the device's `n_rows` rows to the totals in the root's histogram.
void SumRoot(Stream& stream, TreeView const& tree, std::size_t n_rows);

/// Gives the root its sums, once those totals are global.
void FinishRoot(Stream& stream, TreeView const& tree);

/// Draws the columns of the nodes that `jobs` made.
void SampleColumns(Stream& stream, TreeView const& tree, Jobs jobs);
constexpr std::uint64_t kColumnLeftOut = UINT64_MAX;

/// Derives the histograms that were not built, and finds each feature's best split.
void SearchFeatures(Stream& stream, TreeView const& tree, Jobs jobs);

/// Gives each node the best of those splits. With `then_split`, also does `SplitAll`.
void ChooseSplits(Stream& stream, TreeView const& tree, Jobs jobs, bool then_split);

/// Splits every node of `jobs` that is worth it. Node n gets job n, and histogram slot n.
void SplitAll(Stream& stream, TreeView const& tree, Jobs jobs);

struct Order {
  std::uint32_t node;
  std::uint32_t job;
  std::uint32_t slot;  ///< For the built child. If both are built, the right one gets the next.
  bool subtract;       ///< Whether the node's own histogram is still stored.
};

/// Splits the nodes that the host has picked. `orders` lies on the device.
void SplitSome(Stream& stream, TreeView const& tree, std::span<Order const> orders);

}  // namespace shardwood

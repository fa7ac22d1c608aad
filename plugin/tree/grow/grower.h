// The driver of tree growth, which both back ends share.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "data/bins/bins.h"
#include "tree/histogram/exchange.h"
#include "tree/grow/leaves.h"
#include "tree/params.h"
#include "tree/sampling/rows.h"
#include "tree/tree.h"

namespace shardwood {

struct TreeInput {
  BinnedMatrix const& bins;
  Column<float> const& weights;  ///< May be absent. Only the bootstrap reads them.
  GradientSlice gradients;
  GradientSlice value_gradients;  ///< No planes, unless the leaves take their values from these.
  RandomKey key;
  MarginSlice margins;  ///< If there are any, they get the tree's leaves.
};

/// Returns a tree that the devices may still be growing, or throws what is wrong with it.
using PendingTree = std::function<Tree()>;

/// Keeps its memory from tree to tree. A failure leaves nothing that the next tree depends on.
class Grower {
 public:
  /// `meanwhile` is host work to do once, while the devices are busy. It is the place to collect
  /// the tree before this one. The bins and `params` must last until this one is collected.
  PendingTree Grow(
      TreeInput const& input, TreeParams const& params,
      std::function<void()> const& meanwhile = [] {});

  /// The rows of the last tree, from its collection until the next tree or until the bins move.
  [[nodiscard]] LeafRows const& Rows() const { return rows_; }

 private:
  void Begin(DeviceGroup& group, TreeInput const& input, TreeParams const& params,
             GradientSlice gradients);
  /// Only queues the work.
  void GrowByLevels(HistogramExchange& exchange, int depth);
  /// Returns how many nodes the devices have, and leaves their records in `copy_`.
  std::size_t GrowByPlan(DeviceGroup& group, HistogramExchange& exchange, TreeParams const& params,
                         std::size_t n_slots);
  Routing NextRouting(Step const& step);
  /// For a tree that one device completes without the host, which thus need not wait for it.
  PendingTree FinishLater(Stream& stream, TreeInput const& input, TreeParams const& params,
                          Jobs all);
  Tree Collect(Records const& nodes, std::size_t n_nodes, TreeParams const& params,
               FeatureSummary const& features);

  /// Waits for the devices, and copies the records of these jobs' nodes to the host.
  Records Fetch(DeviceGroup& group, Jobs jobs);
  void CompareRanks(DeviceGroup& group, Records nodes, std::size_t n_nodes) const;

  Workspaces spaces_;
  std::function<void()> const* meanwhile_ = nullptr;  ///< Of the current call, until it is done.
  RowSampler sampler_;
  LeafRows rows_;
  std::vector<Node> copy_;  ///< Aligned storage for whole records.
};

}  // namespace shardwood

// The driver of tree growth, which both back ends share.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "data/bins.h"
#include "tree/exchange.h"
#include "tree/leaves.h"
#include "tree/params.h"
#include "tree/sampling.h"
#include "tree/tree.h"

namespace shardwood {

struct TreeInput {
  BinnedMatrix const& bins;
  Column<float> const& weights;  ///< May be absent. Only the bootstrap reads them.
  GradientSlice gradients;
  GradientSlice value_gradients;  ///< No planes, unless the leaves take their values from these.
  RandomKey key;
};

/// Keeps its memory from tree to tree. A failure leaves nothing that the next tree depends on.
class Grower {
 public:
  /// `meanwhile` is host work to do once, before the first wait for the devices.
  Tree Grow(TreeInput const& input, TreeParams const& params, std::function<void()> meanwhile = {});

  /// The rows of the last tree, until the next one or until the bins move.
  [[nodiscard]] LeafRows const& Rows() const { return rows_; }

 private:
  void Begin(Group& group, TreeInput const& input, TreeParams const& params,
             GradientSlice gradients);
  /// Both return how many nodes the devices have, and leave their records in `copy_`.
  std::size_t GrowByLevels(Group& group, HistogramExchange& exchange, int depth);
  std::size_t GrowByPlan(Group& group, HistogramExchange& exchange, TreeParams const& params,
                         std::size_t n_slots);
  Routing NextRouting(Step const& step);

  /// Waits for the devices, and copies the records of these jobs' nodes to the host.
  Records Fetch(Group& group, Jobs jobs);
  void CompareRanks(Group& group, Records nodes, std::size_t n_nodes) const;

  Workspaces spaces_;
  std::function<void()> meanwhile_;
  RowSampler sampler_;
  LeafRows rows_;
  std::vector<Node> copy_;  ///< Aligned storage for whole records.
};

}  // namespace shardwood

// Grows trees, on the CPU or on GPUs. Start reading tree growth here.
//
// `Grower::Grow` samples the rows, chooses the fixed point for the gradients, and then runs steps
// until the tree is complete. A step moves the rows into the newest nodes, builds their histograms,
// adds those up over all devices, and searches them for the best splits. Which nodes the next step
// splits is planned either by the devices or by the host. If the devices plan, a batch of a round's
// trees takes each step together.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "collective/communicator.h"
#include "data/bins/bins.h"
#include "tree/grow/leaves.h"
#include "tree/histogram/exchange.h"
#include "tree/params.h"
#include "tree/sampling/rows.h"
#include "tree/tree.h"

namespace shardwood {

struct TreeInput {
  BinnedMatrix const& bins;
  Column<float> const& weights;   ///< May be absent. Only the bootstrap reads them.
  GradientSlice gradients;        ///< These choose the splits of group 0. The others' follow.
  GradientSlice value_gradients;  ///< Unless it is empty, the leaves take their values from these.
  TreeBatch trees;                ///< Those that the round still lacks.
  Column<float>* margins;         ///< Unless it is null, each row's leaf is added to these.
  bool ends_call = false;         ///< No collective follows the round's trees in the workers' call.
  /// May be called before the round's last trees are queued. From then on the bins must stay where
  /// they are until `Grow` returns, but may be handed to another context.
  std::function<void()> unlock_bins = [] {};
};

/// Trees that the devices may still be growing.
struct PendingTrees {
  std::uint32_t count;
  /// Waits, and returns the trees or throws what is wrong with them. It does not use the bins.
  std::function<std::vector<Tree>()> collect;
};

/// Keeps its memory from tree to tree. A failure leaves nothing that the next tree depends on.
class Grower {
 public:
  /// Grows the first of `input.trees`, and as many more as can grow beside it.
  ///
  /// `while_waiting` is called once, when the devices are busy and the host has nothing to do.
  /// Collect the previous trees in it. `params` must last until these trees are collected.
  PendingTrees Grow(
      Communicator& comm, TreeInput const& input, TreeParams const& params,
      std::function<void()> const& while_waiting = [] {});

  /// Where the rows of the last tree are. Valid from when it is collected until the next tree
  /// starts or the bins move.
  [[nodiscard]] LeafRows const& Rows() const { return rows_; }

  /// If the last tree had streamed rows, frees its memory, which has the GPUs' copies of their
  /// pages, and returns true. `Rows` is then no longer valid.
  bool FreePages();

 private:
  /// Makes new workspaces, unless those of the last tree fit.
  void ProvideWorkspaces(BinnedMatrix const& bins, Workspace::Key const& key);
  /// Readies the workspaces. That launches no kernel, and so needs no other thread.
  void Begin(DeviceGroup const& group, TreeParams const& params, GradientSlice gradients,
             TreeBatch trees);
  /// Each device's thread queues the whole tree, and waits for no device in between.
  void GrowWithDevicePlanning(Communicator& comm, DeviceGroup& group,
                              HistogramExchange const& exchange, int depth,
                              std::uint32_t n_last_parts);
  /// Downloads the new nodes after each step, and lets a `StepPlanner` pick the next ones. Returns
  /// the number of nodes, all of which are then in `host_nodes_`.
  std::size_t GrowWithHostPlanning(Communicator& comm, DeviceGroup& group,
                                   HistogramExchange const& exchange, TreeParams const& params,
                                   std::size_t n_slots);
  /// Queues the download of the nodes and the update of the margins, and returns without waiting.
  /// Only for a single device that has planned its own steps.
  PendingTrees FinishLater(Stream& stream, TreeInput const& input, TreeParams const& params,
                           SplitBatch all);
  /// `nodes` lies in host memory.
  std::vector<Tree> Collect(NodeTable const& nodes, std::size_t n_nodes, TreeParams const& params,
                            FeatureSummary const& features);

  /// Waits for the devices, and copies the nodes that `batch` made to `host_nodes_`. Returns a view
  /// of all that has been copied so far. With an empty batch, it only returns that view.
  NodeTable DownloadNodes(DeviceGroup& group, SplitBatch batch);
  /// Throws unless every device has made the same splits as the first.
  void CompareRanks(DeviceGroup& group, NodeTable nodes, std::size_t n_nodes) const;

  Workspaces workspaces_;                                 ///< [rank]
  std::function<void()> const* while_waiting_ = nullptr;  ///< Null once it has been called.
  RowSampler sampler_;
  LeafRows rows_;
  /// The host's copy of the node table. `Node` only gives the alignment.
  std::vector<Node> host_nodes_;
};

}  // namespace shardwood

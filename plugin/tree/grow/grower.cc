#include "tree/grow/grower.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>
#include <utility>

#include "collective/communicator.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "runtime/stats.h"
#include "runtime/threads.h"
#include "tree/grow/assemble.h"
#include "tree/grow/start.h"
#include "tree/grow/strategy.h"
#include "tree/partition/partition.h"

namespace shardwood {
namespace {

Step RootStep() { return {.batch = {0, 1}, .slots = {0, 1}}; }

/// `have_moved` says whether an earlier step of this tree has partitioned the rows.
PartitionPass PassOf(Step const& step, bool have_moved) {
  if (step.batch.IsRoot()) return PartitionPass::kNone;
  return have_moved ? PartitionPass::kLater : PartitionPass::kFirst;
}

/// Queues the root's step and one for each further level, in which the devices split every node
/// that is worth it.
void QueueLevels(GroupRank& self, Workspace& workspace, HistogramExchange const& exchange) {
  auto const last_part = workspace.view.last_part;
  auto step = RootStep();
  exchange.Build(self, PartitionPass::kNone, step.batch, step);
  exchange.Search(self, step.batch, true);
  for (std::uint32_t width = 1; width <= last_part.first; width *= 2) {
    // The `width` nodes of the previous level are numbered from `width` on, and so are their
    // splits and the slots of their built children.
    SplitBatch const level{width, width};
    step.batch = width == last_part.first ? last_part : level;
    step.slots.resize(step.batch.count + 1);
    std::iota(step.slots.begin(), step.slots.end(), width);
    for (; step.batch.first < 2 * width; step.batch.first += step.batch.count) {
      bool const is_first = step.batch.first == width;
      if (!is_first) workspace.ClearSlots(width, step.batch.count);
      exchange.Build(self, is_first ? PassOf(step, width > 1) : PartitionPass::kNone, level, step);
      exchange.Search(self, step.batch, true);
    }
  }
}

}  // namespace

PendingTrees Grower::Grow(Communicator& comm, TreeInput const& input, TreeParams const& params,
                          std::function<void()> const& while_waiting) {
  NvtxRange const range{"tree"};
  while_waiting_ = &while_waiting;
  auto& group = input.bins.Rows()->Devices();
  auto const tuning = group.GetContext().Settings().tuning;
  DeviceGroup::CollectiveLock const lock{comm, group};
  StreamScope const scope{group.At(0)};  // Saves selecting the device again for each step.
  ProvideWorkspaces(input.bins,
                    Workspace::Key::For(input.bins, params, tuning, comm.IsDistributed()));
  bool const refits = input.value_gradients.count > 0;
  auto const [n_slots, devices_plan, n_trees, n_last_parts] = ChooseStrategy(
      comm, input.bins, workspaces_, params, input.gradients.count, refits ? 1 : input.trees.count);
  auto const batch = input.trees.Part(0, n_trees);
  Begin(group, params, sampler_.Sample(comm, params, input.gradients, input.weights, batch), batch);

  HistogramExchange const exchange{group, comm, tuning, workspaces_, input.bins.Summary().cuts};
  if (group.Spills()) {
    // The host enlarges the histograms as it goes, and the old ones stay until they are copied.
    auto const most_slots =
        devices_plan ? SlotsOfCompleteTree(params.split.max_depth, 1) : n_slots * 3 / 2;
    group.Run([&](int rank, Stream&) { workspaces_[rank]->PreparePages(most_slots); });
  }
  bool const nodes_hold_leaves = devices_plan && !refits;
  std::size_t n_nodes = 0;
  if (devices_plan) {
    // With several devices, the wait must happen under `lock`: if it times out, leaving that scope
    // is what aborts the unfinished collectives.
    bool const finishes_later = group.IsAlone(comm) && nodes_hold_leaves;
    if (finishes_later && n_trees == input.trees.count) input.unlock_bins();
    GrowWithDevicePlanning(comm, group, exchange, params.split.max_depth, n_last_parts);
    SplitBatch const all{0, 1U << params.split.max_depth};
    if (finishes_later) return FinishLater(group.At(0), input, params, all);
    if (input.ends_call && n_trees == input.trees.count && !refits) comm.Conclude();
    DownloadNodes(group, all);
    n_nodes = all.Nodes();
  } else {
    n_nodes = GrowWithHostPlanning(comm, group, exchange, params, n_slots);
  }

  if (input.margins != nullptr && nodes_hold_leaves) {
    AddLeavesFromNodeTable(rows_, params.learning_rate, input.margins);
  }
  auto const nodes = DownloadNodes(group, {0, 0});  // The nodes are on the host already.
  auto trees = Collect(nodes, n_nodes, params, input.bins.Summary());
  if (params.compare_ranks) CompareRanks(group, nodes, n_nodes);
  if (refits) {
    RefitLeaves(comm, rows_, sampler_.SampleAlike(input.value_gradients), params, &trees.front());
  }
  if (input.margins != nullptr && !nodes_hold_leaves) {
    AddLeaves(rows_, trees.front(), input.margins);
  }
  return {n_trees, [trees = std::move(trees)]() mutable { return std::move(trees); }};
}

bool Grower::FreePages() {
  auto const has_pages = [](auto const& workspace) { return workspace && workspace->HasPages(); };
  if (std::ranges::none_of(workspaces_, has_pages)) return false;
  workspaces_.clear();
  return true;
}

PendingTrees Grower::FinishLater(Stream& stream, TreeInput const& input, TreeParams const& params,
                                 SplitBatch all) {
  auto nodes = workspaces_[0]->view.nodes;
  auto arrival = stream.StartDownload(nodes.data, all.Nodes() * nodes.pitch);
  if (input.margins != nullptr) AddLeavesFromNodeTable(rows_, params.learning_rate, input.margins);
  (*while_waiting_)();
  return {nodes.Trees(), [this, nodes, all, arrival = std::move(arrival), &params,
                          features = input.bins.SharedSummary()]() mutable {
            auto const copy = arrival();
            nodes.data = copy.get();
            return Collect(nodes, all.Nodes(), params, *features);
          }};
}

std::vector<Tree> Grower::Collect(NodeTable const& nodes, std::size_t n_nodes,
                                  TreeParams const& params, FeatureSummary const& features) {
  std::vector<Tree> trees(nodes.Trees());
  ParallelFor(trees.size(), 1, [&](std::size_t i) {
    auto const own = nodes.OfTree(i);
    if (!own[kRoot].finite) {
      Fail("A gradient or hessian is NaN or infinite. Check the labels, weights and base margins, ",
           "or the custom objective.");
    }
    AddStat(Stat::kTreesGrown);
    AddStat(Stat::kWideTrees, own[kRoot].wide ? 1 : 0);
    std::vector<int> leaves;
    trees[i] = AssembleTree(own, n_nodes, params, features, &leaves);
    if (i + 1 == trees.size()) rows_.leaves = std::move(leaves);
  });
  AddStat(Stat::kMarkedTrees, workspaces_[0]->view.occupancy != nullptr ? 1 : 0);
  return trees;
}

void Grower::ProvideWorkspaces(BinnedMatrix const& bins, Workspace::Key const& key) {
  rows_.bins = &bins;
  rows_.workspaces = &workspaces_;
  rows_.have_moved = false;
  auto const fits = [&](auto const& workspace) { return workspace && workspace->Fits(key); };
  if (!workspaces_.empty() && std::ranges::all_of(workspaces_, fits)) return;
  auto const& group = bins.Rows()->Devices();
  workspaces_.clear();
  workspaces_.resize(group.Size());
  for (int rank = 0; rank < group.Size(); ++rank) {
    StreamScope const scope{group.At(rank)};
    workspaces_[rank] = std::make_unique<Workspace>(group.At(rank), rank, bins, key);
  }
}

void Grower::Begin(DeviceGroup const& group, TreeParams const& params, GradientSlice gradients,
                   TreeBatch trees) {
  for (int rank = 0; rank < group.Size(); ++rank) {
    StreamScope const scope{group.At(rank)};
    workspaces_[rank]->Begin(params, gradients.On(rank), RowSampler::IsNeeded(params), trees);
  }
}

void Grower::GrowWithDevicePlanning(Communicator& comm, DeviceGroup& group,
                                    HistogramExchange const& exchange, int depth,
                                    std::uint32_t n_last_parts) {
  auto const n_widest = 1U << (depth - 1);  // The nodes of the last level that has histograms.
  auto const last_part = FirstOfLastParts(depth, n_last_parts);
  auto const n_slots = SlotsOfCompleteTree(depth, n_last_parts);
  group.RunTogether(comm, [&](GroupRank& self) {
    auto& workspace = *workspaces_[self.Rank()];
    workspace.view.last_part = last_part;
    workspace.view.has_short_positions =
        self.GetStream().IsGpu() && 4 * n_widest <= ShortPosition::kMostNodes;
    workspace.ReserveNodes(std::size_t{4} * n_widest);
    workspace.ReserveSlots(n_slots, n_slots);
    workspace.ReserveStep(std::max(2U, n_widest));
    StartTree(self, workspace, n_slots);
    auto const levels = [&] { QueueLevels(self, workspace, exchange); };
    // Anything else needs more than launches between the kernels.
    if (group.IsAlone(comm) && n_last_parts == 1 && !workspace.HasPages() &&
        workspace.view.occupancy == nullptr) {
      workspace.repeated_steps.Queue(self.GetStream(), workspace.view, levels);
    } else {
      levels();
    }
  });
  rows_.have_moved = depth > 1;
  AddStat(Stat::kGrowthSteps, depth);
}

std::size_t Grower::GrowWithHostPlanning(Communicator& comm, DeviceGroup& group,
                                         HistogramExchange const& exchange,
                                         TreeParams const& params, std::size_t n_slots) {
  StepPlanner planner{params, n_slots};
  auto step = RootStep();
  auto const split = [&](Workspace& workspace, Stream& stream) {
    workspace.ReserveNodes(step.batch.FirstNode() + step.batch.Nodes());
    workspace.tasks.Reserve(stream, std::bit_ceil(step.tasks.size()));
    workspace.tasks.Upload(step.tasks);
    SplitSome(stream, workspace.view, workspace.tasks.Span().first(step.tasks.size()));
  };
  while (step.batch.count > 0) {
    group.RunTogether(comm, [&](GroupRank& self) {
      auto& stream = self.GetStream();
      auto& workspace = *workspaces_[self.Rank()];
      workspace.ReserveSlots(step.slots.back(), n_slots);
      split(workspace, stream);
      if (step.batch.IsRoot()) {
        StartTree(self, workspace, step.slots.back());
      } else {
        workspace.ClearSlots(step.slots.front(), step.slots.back() - step.slots.front());
      }
      exchange.Build(self, PassOf(step, rows_.have_moved), step.batch, step);
      exchange.Search(self, step.batch, false);
    });
    rows_.have_moved = !step.batch.IsRoot();
    AddStat(Stat::kGrowthSteps);
    step = planner.Next(DownloadNodes(group, step.batch), step.batch);
  }
  // The splits at the depth limit need no histograms, so they are all made at the end.
  step = planner.Last(DownloadNodes(group, {0, 0}));
  group.Run([&](int rank, Stream& stream) { split(*workspaces_[rank], stream); });
  DownloadNodes(group, step.batch);
  return step.batch.FirstNode() + step.batch.Nodes();
}

NodeTable Grower::DownloadNodes(DeviceGroup& group, SplitBatch batch) {
  auto nodes = workspaces_[0]->view.nodes;
  auto const first = batch.FirstNode() * nodes.pitch;
  auto const size = batch.Nodes() * nodes.pitch;
  host_nodes_.resize(std::max(host_nodes_.size(), DivRoundUp(first + size, sizeof(Node))));
  nodes.data = reinterpret_cast<std::byte*>(host_nodes_.data());
  if (size == 0) return nodes;
  if (while_waiting_ != nullptr) (*std::exchange(while_waiting_, nullptr))();
  workspaces_[0]->node_table.Download({nodes.data + first, size}, first);
  for (int rank = 1; rank < group.Size(); ++rank) group.At(rank).Synchronize();
  return nodes;
}

void Grower::CompareRanks(DeviceGroup& group, NodeTable nodes, std::size_t n_nodes) const {
  for (int rank = 1; rank < group.Size(); ++rank) {
    std::vector<Node> storage(host_nodes_.size());
    auto theirs = nodes;
    theirs.data = reinterpret_cast<std::byte*>(storage.data());
    workspaces_[rank]->node_table.Download({theirs.data, n_nodes * nodes.pitch});
    for (std::size_t i = nodes.Trees(); i < n_nodes * nodes.Trees(); ++i) {
      auto const key = [&](NodeTable const& table) {
        auto const& record = table.OfTree(i % nodes.Trees())[i / nodes.Trees()];
        return std::tuple{record.role, record.left, record.best.feature, record.best.scan_index};
      };
      if (key(nodes) != key(theirs)) {
        Fail(group.At(rank).Name(), " has grown another tree than ", group.At(0).Name(), ".");
      }
    }
  }
}

}  // namespace shardwood

#include "tree/grow/grower.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "collective/communicator.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "runtime/stats.h"
#include "tree/grow/assemble.h"
#include "tree/histogram/magnitudes.h"

namespace shardwood {
namespace {

Step RootStep() { return {.batch = {0, 1}, .slots = {0, 1}}; }

/// `have_moved` says whether an earlier step of this tree has partitioned the rows.
PartitionPass PassOf(Step const& step, bool have_moved) {
  if (step.batch.IsRoot()) return PartitionPass::kNone;
  return have_moved ? PartitionPass::kLater : PartitionPass::kFirst;
}

/// How many histograms a device may store at once: at least two. `n_workers` is set only in a
/// distributed job. docs/tree-growth.md describes the limits.
std::size_t SlotBudget(std::optional<int> n_workers, Tuning const& tuning, BinnedMatrix const& bins,
                       Workspaces const& workspaces, TreeParams const& params) {
  constexpr std::size_t kLeast = std::size_t{1} << 29;
  auto const& view = workspaces[0]->view;
  auto const n_values = bins.Summary().n_values;
  auto wanted = 2 * n_values;
  if (n_workers) {
    // All workers must arrive at one number, so their free memory cannot count.
    wanted /= *n_workers;
  } else {
    // One histogram of sparse data may be as large as all its bins.
    if (view.format == BinFormat::kSparse)
      wanted = std::max(wanted, std::min(64 * n_values, 8 * kLeast));
    for (auto const& workspace : workspaces) wanted = std::min(wanted, workspace->spare_bytes / 2);
  }
  wanted = std::max(wanted, kLeast);
  auto const bytes = tuning.histogram_bytes > 0 ? tuning.histogram_bytes
                                                : std::min(wanted, params.max_histogram_bytes);
  return std::max<std::size_t>(
      2, std::min(bytes / (view.SlotSize() * sizeof(GradientSum)), params.max_stored_histograms));
}

/// Whether the devices plan the steps themselves. They then treat the tree as complete, so its
/// widest level must fit one step and the histogram slots, and `max_leaves` must not cut it short.
/// It pays only where the GPUs have no other reason to wait for the host.
bool UsesDevicePlanning(bool stays_on_gpus, Tuning const& tuning, TreeParams const& params,
                        std::size_t n_slots) {
  constexpr int kDeepest = 12;
  static_assert(1 << (kDeepest - 2) == kMaxSplitsPerStep);
  auto const depth = params.split.max_depth;
  if (depth == 0 || depth > kDeepest || std::size_t{1} << (depth - 1) > n_slots) return false;
  if (params.max_leaves > 0 && params.max_leaves < 1 << depth) return false;
  return IsChosen(tuning.device_planning, stays_on_gpus);
}

}  // namespace

PendingTree Grower::Grow(Communicator& comm, TreeInput const& input, TreeParams const& params,
                         std::function<void()> const& while_waiting) {
  NvtxRange const range{"tree"};
  while_waiting_ = &while_waiting;
  auto& group = input.bins.Rows()->Devices();
  auto const tuning = group.GetContext().Settings().tuning;
  DeviceGroup::CollectiveLock const lock{comm, group};
  StreamScope const scope{group.At(0)};  // Saves selecting the device again for each step.
  sampler_.Draw(comm, params, input.gradients, input.weights, input.key);
  Begin(comm, tuning, input, params, sampler_.Apply(input.gradients));

  HistogramExchange const exchange{group, comm.IsDistributed(), tuning, workspaces_,
                                   input.bins.Summary().cuts};
  auto const n_workers = comm.IsDistributed() ? std::optional{comm.Size()} : std::nullopt;
  auto const n_slots = SlotBudget(n_workers, tuning, input.bins, workspaces_, params);
  bool const refits = input.value_gradients.count > 0;
  std::size_t n_nodes = 0;
  // Workers without NCCL between them add up their histograms through the host.
  bool const stays_on_gpus = comm.IsDistributed() ? comm.gpu_link.id != 0 : group.IsGpu();
  bool const devices_plan = UsesDevicePlanning(stays_on_gpus, tuning, params, n_slots);
  if (group.Spills()) {
    // The host enlarges the histograms as it goes, and the old ones stay until they are copied.
    auto const most_slots =
        devices_plan ? std::size_t{1} << (params.split.max_depth - 1) : n_slots * 3 / 2;
    group.Run([&](int rank, Stream&) { workspaces_[rank]->PreparePages(most_slots); });
  }
  if (devices_plan) {
    GrowWithDevicePlanning(comm, group, exchange, params.split.max_depth);
    SplitBatch const all{0, 1U << params.split.max_depth};
    // With several devices, the wait must happen under `lock`: if it times out, leaving that scope
    // is what aborts the unfinished collectives.
    if (group.Size() == 1 && !comm.IsDistributed() && !refits) {
      return FinishLater(group.At(0), input, params, all);
    }
    if (input.is_last && !refits) comm.Conclude();
    DownloadNodes(group, all);
    n_nodes = all.Nodes();
  } else {
    n_nodes = GrowWithHostPlanning(comm, group, exchange, params, n_slots);
  }

  auto const nodes = DownloadNodes(group, {0, 0});  // The nodes are on the host already.
  auto tree = Collect(nodes, n_nodes, params, input.bins.Summary());
  if (params.compare_ranks) CompareRanks(group, nodes, n_nodes);
  if (refits) RefitLeaves(comm, rows_, sampler_.Apply(input.value_gradients), params, &tree);
  if (input.margins.all != nullptr) AddLeaves(rows_, tree, input.margins);
  return [tree = std::move(tree)]() mutable { return std::move(tree); };
}

bool Grower::FreePages() {
  auto const has_pages = [](auto const& workspace) { return workspace && workspace->HasPages(); };
  if (std::ranges::none_of(workspaces_, has_pages)) return false;
  workspaces_.clear();
  return true;
}

PendingTree Grower::FinishLater(Stream& stream, TreeInput const& input, TreeParams const& params,
                                SplitBatch all) {
  auto nodes = workspaces_[0]->view.nodes;
  auto arrival = stream.StartDownload(nodes.data, all.Nodes() * nodes.Stride());
  if (input.margins.all != nullptr) {
    AddLeavesFromNodeTable(rows_, params.learning_rate, input.margins);
  }
  (*while_waiting_)();
  return [this, nodes, all, arrival = std::move(arrival), &params,
          &features = input.bins.Summary()]() mutable {
    auto const copy = arrival();
    nodes.data = copy.get();
    return Collect(nodes, all.Nodes(), params, features);
  };
}

Tree Grower::Collect(NodeTable const& nodes, std::size_t n_nodes, TreeParams const& params,
                     FeatureSummary const& features) {
  if (!nodes[kRoot].finite) {
    Fail(
        "A gradient or hessian is NaN or infinite. Check the labels, weights and base margins, or ",
        "the custom objective.");
  }
  AddStat(Stat::kTreesGrown);
  AddStat(Stat::kWideTrees, nodes[kRoot].wide ? 1 : 0);
  AddStat(Stat::kMarkedTrees, workspaces_[0]->view.occupancy != nullptr ? 1 : 0);
  return AssembleTree(nodes, n_nodes, params, features, &rows_.leaves);
}

void Grower::Begin(Communicator& comm, Tuning const& tuning, TreeInput const& input,
                   TreeParams const& params, GradientSlice gradients) {
  NvtxRange const range{"fixed point"};
  auto& group = input.bins.Rows()->Devices();
  rows_.bins = &input.bins;
  rows_.workspaces = &workspaces_;
  rows_.have_moved = false;
  auto const key = Workspace::Key::For(input.bins, params, tuning, comm.IsDistributed());
  auto const fits = [&](auto const& workspace) { return workspace && workspace->Fits(key); };
  if (workspaces_.empty() || !std::all_of(workspaces_.begin(), workspaces_.end(), fits)) {
    workspaces_.clear();
    workspaces_.resize(group.Size());
  }
  group.RunTogether(comm, [&](GroupRank& self) {
    auto const rank = self.Rank();
    auto& stream = self.GetStream();
    auto& workspace = workspaces_[rank];
    if (!workspace) workspace = std::make_unique<Workspace>(stream, rank, input.bins, key);
    workspace->Begin(params, gradients.On(rank), sampler_.IsSampling(), input.key);
    CountMagnitudes(stream, gradients.On(rank), input.bins.Rows()->RowsOn(rank),
                    workspace->magnitudes.Data());
    self.AllReduce(Op::kSum, workspace->magnitudes.Data(), gradients.count * kClassesPerTarget);
    self.WaitForCollectives();
  });
}

void Grower::GrowWithDevicePlanning(Communicator& comm, DeviceGroup& group,
                                    HistogramExchange const& exchange, int depth) {
  auto const n_slots = 1U << (depth - 1);
  group.RunTogether(comm, [&](GroupRank& self) {
    auto& workspace = *workspaces_[self.Rank()];
    workspace.ReserveNodes(std::size_t{4} * n_slots);
    workspace.ReserveSlots(n_slots, n_slots);
    workspace.ReserveStep(std::max(2U, n_slots));
    workspace.ClearSlots(0, n_slots);
    StartTree(self.GetStream(), workspace.view, workspace.magnitudes.Data());
    auto step = RootStep();
    exchange.Build(self, step, PassOf(step, false));
    exchange.Search(self, step.batch, true);
    for (std::uint32_t width = 1; width < n_slots; width *= 2) {
      // The `width` nodes of the previous level are numbered from `width` on, and so are their
      // splits and the slots of their built children.
      step.batch = {width, width};
      step.slots.resize(width + 1);
      std::iota(step.slots.begin(), step.slots.end(), width);
      exchange.Build(self, step, PassOf(step, width > 1));
      exchange.Search(self, step.batch, true);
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
      workspace.ClearSlots(step.slots.front(), step.slots.back() - step.slots.front());
      split(workspace, stream);
      if (step.batch.IsRoot()) StartTree(stream, workspace.view, workspace.magnitudes.Data());
      exchange.Build(self, step, PassOf(step, rows_.have_moved));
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
  auto const first = batch.FirstNode() * nodes.Stride();
  auto const size = batch.Nodes() * nodes.Stride();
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
    workspaces_[rank]->node_table.Download({theirs.data, n_nodes * nodes.Stride()});
    for (std::uint32_t node = kRoot; node < n_nodes; ++node) {
      auto const key = [&](NodeTable const& table) {
        auto const& record = table[node];
        return std::tuple{record.role, record.left, record.best.feature, record.best.scan_index};
      };
      if (key(nodes) != key(theirs)) {
        Fail(group.At(rank).Name(), " has grown another tree than ", group.At(0).Name(), ".");
      }
    }
  }
}

}  // namespace shardwood

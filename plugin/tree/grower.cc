#include "tree/grower.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>
#include <utility>

#include "collective/world.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_seam.h"
#include "tree/histogram.h"

namespace shardwood {
namespace {

Step RootStep() { return {{0, 1}, {0, 1}}; }

/// Histograms may take as much memory as dense bins do, and half a gigabyte in any case.
std::size_t SlotBudget(BinnedMatrix const& bins, TreeView const& view, TreeParams const& params) {
  std::size_t const n_processes = World::Current() != nullptr ? World::Current()->Size() : 1;
  auto const wanted = std::max(2 * bins.Summary().n_values / n_processes, std::size_t{1} << 29);
  std::size_t const bytes =
      GetSwitchOr(Switch::kHistogramBytes,
                  static_cast<std::int64_t>(std::min(wanted, params.max_histogram_bytes)));
  return std::max<std::size_t>(
      2, std::min(bytes / (view.SlotSize() * sizeof(Sum)), params.max_stored_histograms));
}

/// Whether the devices can grow the tree alone, with a job for each node of a complete tree.
/// Only GPUs that never wait for the host gain from that.
bool GrowsByLevels(Group const& group, TreeParams const& params, std::size_t n_slots) {
  constexpr int kDeepest = 12;
  static_assert(1 << (kDeepest - 2) == kMaxJobsPerStep);
  auto const depth = params.split.max_depth;
  if (depth == 0 || depth > kDeepest || std::size_t{1} << (depth - 1) > n_slots) return false;
  if (params.max_leaves > 0 && params.max_leaves < 1 << depth) return false;
  bool const stays_on_gpus =
      World::Current() != nullptr ? World::Current()->link.id != 0 : group.IsGpu();
  return GetSwitchOr(Switch::kPlanner, stays_on_gpus ? 2 : 1) == 2;
}

}  // namespace

Tree Grower::Grow(TreeInput const& input, TreeParams const& params,
                  std::function<void()> meanwhile) {
  meanwhile_ = std::move(meanwhile);
  auto& group = input.bins.Rows()->Devices();
  Group::Turn const turn{group};
  DeviceScope const scope{group.At(0)};  // Saves selecting it again for each step.
  sampler_.Draw(params, input.gradients, input.weights, input.key);
  Begin(group, input, params, sampler_.Apply(input.gradients));

  HistogramExchange exchange{group, spaces_, input.bins.Summary().cuts};
  auto const n_slots = SlotBudget(input.bins, spaces_[0]->view, params);
  auto const n_nodes = GrowsByLevels(group, params, n_slots)
                           ? GrowByLevels(group, exchange, params.split.max_depth)
                           : GrowByPlan(group, exchange, params, n_slots);

  auto const nodes = Fetch(group, {0, 0});
  if (!nodes[kRoot].finite) {
    Fail(
        "A gradient or hessian is NaN or infinite. Check the labels, weights and base margins, or ",
        "the custom objective.");
  }
  if (params.compare_ranks) CompareRanks(group, nodes, n_nodes);
  auto tree = Assemble(nodes, n_nodes, params, input.bins.Summary(), &rows_.leaves);
  if (input.value_gradients.count > 0) {
    RefitLeaves(rows_, sampler_.Apply(input.value_gradients), params, &tree);
  }
  AddStat(Stat::kTreesGrown);
  AddStat(Stat::kWideTrees, nodes[kRoot].wide ? 1 : 0);
  return tree;
}

void Grower::Begin(Group& group, TreeInput const& input, TreeParams const& params,
                   GradientSlice gradients) {
  rows_.bins = &input.bins;
  rows_.spaces = &spaces_;
  rows_.have_moved = false;
  auto const fits = [&](auto const& space) { return space && space->Fits(input.bins, params); };
  if (spaces_.empty() || !std::all_of(spaces_.begin(), spaces_.end(), fits)) {
    spaces_.clear();
    spaces_.resize(group.Size());
  }
  group.Run([&](int rank, Device& device) {
    auto& space = spaces_[rank];
    if (!space) space = std::make_unique<Workspace>(device, rank, input.bins, params);
    space->Begin(params, gradients.On(rank), sampler_.IsSampling(), input.key);
    CountMagnitudes(device, gradients.On(rank), input.bins.Rows()->RowsOn(rank),
                    space->magnitudes.Data());
  });
  group.AllReduce(
      Op::kSum, [&](int rank) { return spaces_[rank]->magnitudes.Data(); },
      gradients.count * kClassesPerTarget);
  group.Join();
}

Routing Grower::NextRouting(Step const& step) {
  if (step.jobs.IsRoot()) return Routing::kNone;
  return std::exchange(rows_.have_moved, true) ? Routing::kLater : Routing::kFirst;
}

std::size_t Grower::GrowByLevels(Group& group, HistogramExchange& exchange, int depth) {
  auto const n_slots = 1U << (depth - 1);
  auto step = RootStep();
  exchange.Build(step, Routing::kNone, [&](Workspace& space, Device& device) {
    space.ReserveNodes(std::size_t{4} * n_slots);
    space.ReserveSlots(n_slots, n_slots);
    space.ReserveStep(std::max(2U, n_slots));
    space.histograms.Zero(0, n_slots * space.view.SlotSize());
    StartTree(device, space.view, space.magnitudes.Data());
  });
  exchange.Search(step.jobs, true);
  for (std::uint32_t width = 1; width < n_slots; width *= 2) {
    step.jobs = {width, width};
    step.slots.resize(width + 1);
    std::iota(step.slots.begin(), step.slots.end(), width);
    exchange.Build(step, NextRouting(step), [](Workspace&, Device&) {});

    exchange.Search(step.jobs, true);
  }
  AddStat(Stat::kGrowthSteps, depth);
  Fetch(group, {0, 2 * n_slots});
  return std::size_t{4} * n_slots;
}

std::size_t Grower::GrowByPlan(Group& group, HistogramExchange& exchange, TreeParams const& params,
                               std::size_t n_slots) {
  Planner planner{params, n_slots};
  auto step = RootStep();
  auto const split = [&](Workspace& space, Device& device) {
    space.ReserveNodes(step.jobs.FirstNode() + step.jobs.Nodes());
    space.orders.Reserve(device, std::bit_ceil(step.orders.size()));
    space.orders.Upload(step.orders);
    SplitSome(device, space.view, space.orders.Span().first(step.orders.size()));
  };
  while (step.jobs.count > 0) {
    exchange.Build(step, NextRouting(step), [&](Workspace& space, Device& device) {
      auto const slot_size = space.view.SlotSize();
      space.ReserveSlots(step.slots.back(), n_slots);
      space.histograms.Zero(step.slots.front() * slot_size,
                            (step.slots.back() - step.slots.front()) * slot_size);
      split(space, device);
      if (step.jobs.IsRoot()) StartTree(device, space.view, space.magnitudes.Data());
    });

    exchange.Search(step.jobs, false);
    AddStat(Stat::kGrowthSteps);
    step = planner.Next(Fetch(group, step.jobs), step.jobs);
  }
  step = planner.Last(Fetch(group, {0, 0}));
  group.Run([&](int rank, Device& device) { split(*spaces_[rank], device); });
  Fetch(group, step.jobs);
  return step.jobs.FirstNode() + step.jobs.Nodes();
}

Records Grower::Fetch(Group& group, Jobs jobs) {
  auto nodes = spaces_[0]->view.nodes;
  auto const first = jobs.FirstNode() * nodes.Stride();
  auto const size = jobs.Nodes() * nodes.Stride();
  copy_.resize(std::max(copy_.size(), DivRoundUp(first + size, sizeof(Node))));
  nodes.data = reinterpret_cast<std::byte*>(copy_.data());
  if (size == 0) return nodes;
  if (meanwhile_) std::exchange(meanwhile_, {})();
  spaces_[0]->records.Download({nodes.data + first, size}, first);
  for (int rank = 1; rank < group.Size(); ++rank) group.At(rank).Synchronize();
  return nodes;
}

void Grower::CompareRanks(Group& group, Records nodes, std::size_t n_nodes) const {
  for (int rank = 1; rank < group.Size(); ++rank) {
    std::vector<Node> storage(copy_.size());
    auto theirs = nodes;
    theirs.data = reinterpret_cast<std::byte*>(storage.data());
    spaces_[rank]->records.Download({theirs.data, n_nodes * nodes.Stride()});
    for (std::uint32_t node = kRoot; node < n_nodes; ++node) {
      auto const key = [&](Records const& records) {
        auto const& record = records[node];
        return std::tuple{record.role, record.left, record.best.feature, record.best.order};
      };
      if (key(nodes) != key(theirs)) {
        Fail(group.At(rank).Name(), " has grown another tree than ", group.At(0).Name(), ".");
      }
    }
  }
}

}  // namespace shardwood

#include "tree/grow/grower.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>
#include <utility>

#include "collective/communicator.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/test_switches.h"
#include "tree/histogram/histogram.h"

namespace shardwood {
namespace {

Step RootStep() { return {{0, 1}, {0, 1}}; }

/// Histograms may take as much memory as dense bins do, and half a gigabyte in any case.
std::size_t SlotBudget(BinnedMatrix const& bins, Workspaces const& spaces,
                       TreeParams const& params) {
  constexpr std::size_t kLeast = std::size_t{1} << 29;
  auto const& view = spaces[0]->view;
  auto const n_values = bins.Summary().n_values;
  auto wanted = 2 * n_values;
  if (Communicator::Current() != nullptr) {
    wanted /= Communicator::Current()->Size();  // All workers must arrive at one number.
  } else {
    // One histogram of sparse data may be as large as all its bins.
    if (view.format == BinFormat::kSparse)
      wanted = std::max(wanted, std::min(64 * n_values, 8 * kLeast));
    for (auto const& space : spaces) wanted = std::min(wanted, space->spare_bytes / 2);
  }
  wanted = std::max(wanted, kLeast);
  std::size_t const bytes =
      GetSwitchOr(Switch::kHistogramBytes,
                  static_cast<std::int64_t>(std::min(wanted, params.max_histogram_bytes)));
  return std::max<std::size_t>(
      2, std::min(bytes / (view.SlotSize() * sizeof(Sum)), params.max_stored_histograms));
}

/// Whether the devices can grow the tree alone, with a job for each node of a complete tree.
/// Only GPUs that never wait for the host gain from that.
bool GrowsByLevels(DeviceGroup const& group, TreeParams const& params, std::size_t n_slots) {
  constexpr int kDeepest = 12;
  static_assert(1 << (kDeepest - 2) == kMaxJobsPerStep);
  auto const depth = params.split.max_depth;
  if (depth == 0 || depth > kDeepest || std::size_t{1} << (depth - 1) > n_slots) return false;
  if (params.max_leaves > 0 && params.max_leaves < 1 << depth) return false;
  bool const stays_on_gpus =
      Communicator::Current() != nullptr ? Communicator::Current()->link.id != 0 : group.IsGpu();
  return GetSwitchOr(Switch::kPlanner, stays_on_gpus ? 2 : 1) == 2;
}

}  // namespace

PendingTree Grower::Grow(TreeInput const& input, TreeParams const& params,
                         std::function<void()> const& meanwhile) {
  meanwhile_ = &meanwhile;
  auto& group = input.bins.Rows()->Devices();
  DeviceGroup::CollectiveLock const turn{group};
  StreamScope const scope{group.At(0)};  // Saves selecting it again for each step.
  sampler_.Draw(params, input.gradients, input.weights, input.key);
  Begin(group, input, params, sampler_.Apply(input.gradients));

  HistogramExchange exchange{group, spaces_, input.bins.Summary().cuts};
  auto const n_slots = SlotBudget(input.bins, spaces_, params);
  bool const refits = input.value_gradients.count > 0;
  std::size_t n_nodes = 0;
  if (GrowsByLevels(group, params, n_slots)) {
    GrowByLevels(exchange, params.split.max_depth);
    Jobs const all{0, 1U << params.split.max_depth};
    // A wait that follows a collective must stay within the turn.
    if (group.Size() == 1 && Communicator::Current() == nullptr && !refits) {
      return FinishLater(group.At(0), input, params, all);
    }
    Fetch(group, all);
    n_nodes = all.Nodes();
  } else {
    n_nodes = GrowByPlan(group, exchange, params, n_slots);
  }

  auto const nodes = Fetch(group, {0, 0});
  auto tree = Collect(nodes, n_nodes, params, input.bins.Summary());
  if (params.compare_ranks) CompareRanks(group, nodes, n_nodes);
  if (refits) RefitLeaves(rows_, sampler_.Apply(input.value_gradients), params, &tree);
  if (input.margins.all != nullptr) AddLeaves(rows_, tree, input.margins);
  return [tree = std::move(tree)]() mutable { return std::move(tree); };
}

PendingTree Grower::FinishLater(Stream& stream, TreeInput const& input, TreeParams const& params,
                                Jobs all) {
  auto nodes = spaces_[0]->view.nodes;
  auto arrival = stream.StartDownload(nodes.data, all.Nodes() * nodes.Stride());
  if (input.margins.all != nullptr) AddLastNodes(rows_, params.learning_rate, input.margins);
  (*meanwhile_)();
  return [this, nodes, all, arrival = std::move(arrival), &params,
          &features = input.bins.Summary()]() mutable {
    auto const copy = arrival();
    nodes.data = copy.get();
    return Collect(nodes, all.Nodes(), params, features);
  };
}

Tree Grower::Collect(Records const& nodes, std::size_t n_nodes, TreeParams const& params,
                     FeatureSummary const& features) {
  if (!nodes[kRoot].finite) {
    Fail(
        "A gradient or hessian is NaN or infinite. Check the labels, weights and base margins, or ",
        "the custom objective.");
  }
  AddStat(Stat::kTreesGrown);
  AddStat(Stat::kWideTrees, nodes[kRoot].wide ? 1 : 0);
  AddStat(Stat::kMarkedTrees, spaces_[0]->view.marks != nullptr ? 1 : 0);
  return Assemble(nodes, n_nodes, params, features, &rows_.leaves);
}

void Grower::Begin(DeviceGroup& group, TreeInput const& input, TreeParams const& params,
                   GradientSlice gradients) {
  rows_.bins = &input.bins;
  rows_.spaces = &spaces_;
  rows_.have_moved = false;
  auto const fits = [&](auto const& space) { return space && space->Fits(input.bins, params); };
  if (spaces_.empty() || !std::all_of(spaces_.begin(), spaces_.end(), fits)) {
    spaces_.clear();
    spaces_.resize(group.Size());
  }
  group.Run([&](int rank, Stream& stream) {
    auto& space = spaces_[rank];
    if (!space) space = std::make_unique<Workspace>(stream, rank, input.bins, params);
    space->Begin(params, gradients.On(rank), sampler_.IsSampling(), input.key);
    CountMagnitudes(stream, gradients.On(rank), input.bins.Rows()->RowsOn(rank),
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

void Grower::GrowByLevels(HistogramExchange& exchange, int depth) {
  auto const n_slots = 1U << (depth - 1);
  auto step = RootStep();
  exchange.Build(step, Routing::kNone, [&](Workspace& space, Stream& stream) {
    space.ReserveNodes(std::size_t{4} * n_slots);
    space.ReserveSlots(n_slots, n_slots);
    space.ReserveStep(std::max(2U, n_slots));
    space.ClearSlots(0, n_slots);
    StartTree(stream, space.view, space.magnitudes.Data());
  });
  exchange.Search(step.jobs, true);
  for (std::uint32_t width = 1; width < n_slots; width *= 2) {
    step.jobs = {width, width};
    step.slots.resize(width + 1);
    std::iota(step.slots.begin(), step.slots.end(), width);
    exchange.Build(step, NextRouting(step), [](Workspace&, Stream&) {});
    exchange.Search(step.jobs, true);
  }
  AddStat(Stat::kGrowthSteps, depth);
}

std::size_t Grower::GrowByPlan(DeviceGroup& group, HistogramExchange& exchange, TreeParams const& params,
                               std::size_t n_slots) {
  Planner planner{params, n_slots};
  auto step = RootStep();
  auto const split = [&](Workspace& space, Stream& stream) {
    space.ReserveNodes(step.jobs.FirstNode() + step.jobs.Nodes());
    space.orders.Reserve(stream, std::bit_ceil(step.orders.size()));
    space.orders.Upload(step.orders);
    SplitSome(stream, space.view, space.orders.Span().first(step.orders.size()));
  };
  while (step.jobs.count > 0) {
    exchange.Build(step, NextRouting(step), [&](Workspace& space, Stream& stream) {
      space.ReserveSlots(step.slots.back(), n_slots);
      space.ClearSlots(step.slots.front(), step.slots.back() - step.slots.front());
      split(space, stream);
      if (step.jobs.IsRoot()) StartTree(stream, space.view, space.magnitudes.Data());
    });
    exchange.Search(step.jobs, false);
    AddStat(Stat::kGrowthSteps);
    step = planner.Next(Fetch(group, step.jobs), step.jobs);
  }
  step = planner.Last(Fetch(group, {0, 0}));
  group.Run([&](int rank, Stream& stream) { split(*spaces_[rank], stream); });
  Fetch(group, step.jobs);
  return step.jobs.FirstNode() + step.jobs.Nodes();
}

Records Grower::Fetch(DeviceGroup& group, Jobs jobs) {
  auto nodes = spaces_[0]->view.nodes;
  auto const first = jobs.FirstNode() * nodes.Stride();
  auto const size = jobs.Nodes() * nodes.Stride();
  copy_.resize(std::max(copy_.size(), DivRoundUp(first + size, sizeof(Node))));
  nodes.data = reinterpret_cast<std::byte*>(copy_.data());
  if (size == 0) return nodes;
  if (meanwhile_ != nullptr) (*std::exchange(meanwhile_, nullptr))();
  spaces_[0]->records.Download({nodes.data + first, size}, first);
  for (int rank = 1; rank < group.Size(); ++rank) group.At(rank).Synchronize();
  return nodes;
}

void Grower::CompareRanks(DeviceGroup& group, Records nodes, std::size_t n_nodes) const {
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

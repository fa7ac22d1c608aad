#include "tree/grow/strategy.h"

#include <algorithm>

#include "tree/sampling/rows.h"

namespace shardwood {
namespace {

/// Building the last level in this many parts saves nearly half of the histograms, and makes a
/// round up to 7% slower.
constexpr std::uint32_t kMostParts = 8;

/// `wanted`, but in a single process at most half of any device's free memory. Workers must all
/// arrive at one number, so their free memory cannot count.
std::size_t WithinFreeMemory(std::size_t wanted, Communicator const& comm,
                             Workspaces const& workspaces) {
  if (comm.IsDistributed()) return wanted;
  for (auto const& workspace : workspaces) wanted = std::min(wanted, workspace->spare_bytes / 2);
  return wanted;
}

std::size_t SlotBudget(Communicator const& comm, Tuning const& tuning, BinnedMatrix const& bins,
                       Workspaces const& workspaces, TreeParams const& params,
                       std::size_t n_targets) {
  constexpr std::size_t kLeast = std::size_t{1} << 29;
  auto const n_values = bins.Summary().n_values;
  auto wanted = 2 * n_values / comm.Size();
  if (!comm.IsDistributed() && bins.Format() == BinFormat::kSparse) {
    // One histogram of sparse data may be as large as all its bins.
    wanted = std::max(wanted, std::min(64 * n_values, 8 * kLeast));
  }
  wanted = std::max(WithinFreeMemory(wanted, comm, workspaces), kLeast);
  auto const bytes = tuning.histogram_bytes > 0 ? tuning.histogram_bytes
                                                : std::min(wanted, params.max_histogram_bytes);
  auto const slot_bytes = workspaces[0]->view.TargetSize() * n_targets * sizeof(GradientSum);
  return std::max<std::size_t>(2, std::min(bytes / slot_bytes, params.max_stored_histograms));
}

/// How many slots a tree may take if the devices plan it. That is so much quicker that it may take
/// half as many again as the budget, unless the user has set that.
std::size_t RoomForDevicePlanning(Tuning const& tuning, TreeParams const& params,
                                  std::size_t n_slots) {
  if (tuning.histogram_bytes > 0 || params.max_histogram_bytes < SIZE_MAX) return n_slots;
  return std::max(n_slots, std::min(n_slots * 3 / 2, params.max_stored_histograms));
}

/// Whether the devices plan the steps themselves. They then treat the tree as complete, so its
/// widest level must fit one step, its histograms must fit `room`, and `max_leaves` must not cut it
/// short. It pays only where the GPUs have no other reason to wait for the host.
bool UsesDevicePlanning(bool stays_on_gpus, Tuning const& tuning, TreeParams const& params,
                        std::size_t room, std::uint32_t most_parts) {
  constexpr int kDeepest = 12;
  static_assert(1 << (kDeepest - 2) == kMaxSplitsPerStep);
  auto const depth = params.split.max_depth;
  if (depth == 0 || depth > kDeepest) return false;
  if (SlotsOfCompleteTree(depth, most_parts) > room) return false;
  if (params.max_leaves > 0 && params.max_leaves < 1 << depth) return false;
  return IsChosen(tuning.device_planning, stays_on_gpus);
}

/// How many trees, each with its own histograms and its own place for each row, fit in the budget.
std::size_t TreesThatFit(Communicator const& comm, Tuning const& tuning, BinnedMatrix const& bins,
                         Workspaces const& workspaces, TreeParams const& params,
                         std::size_t n_targets) {
  constexpr std::size_t kLeast = std::size_t{256} << 20;
  constexpr std::size_t kMostTrees = 1024;
  auto const& layout = *bins.Rows();
  auto const n_devices = comm.IsDistributed() ? comm.Size() : layout.Devices().Size();
  auto budget = tuning.batch_bytes;
  if (budget == 0 && layout.Devices().IsGpu()) {
    auto const wanted = std::clamp(8 * bins.Summary().n_values / n_devices, kLeast, 4 * kLeast);
    budget = std::min(WithinFreeMemory(wanted, comm, workspaces), params.max_histogram_bytes);
  }
  auto const row_bytes = 2 * sizeof(std::uint32_t) +
                         (RowSampler::IsNeeded(params) ? n_targets * sizeof(GradientPair) : 0);
  auto const n_slots = SlotsOfCompleteTree(params.split.max_depth, 1);
  auto const tree_bytes =
      layout.TotalRows() / n_devices * row_bytes + n_slots * workspaces[0]->BytesPerSlot(n_targets);
  // A dozen trees keep a GPU busy, unless they have very few values to add up.
  constexpr std::size_t kEnoughValues = std::size_t{1} << 27;
  auto const enough = std::clamp<std::size_t>(
      kEnoughValues * n_devices / (bins.Summary().n_values + 1), 12, kMostTrees);
  return std::clamp<std::size_t>(budget / tree_bytes, 1, enough);
}

/// As many slots as a tree that the host plans has use for. Under `max_leaves` it splits more nodes
/// than it keeps.
std::size_t UsefulSlots(TreeParams const& params) {
  auto const depth = params.split.max_depth;
  auto const by_depth = depth > 0 && depth < 32 ? (std::size_t{1} << (depth - 1)) + 1 : SIZE_MAX;
  return params.max_leaves > 0 ? std::min(by_depth, std::size_t{2} * params.max_leaves) : by_depth;
}

/// The fewest parts with which the histograms are small enough, and take at most `most_slots`.
std::uint32_t CountLastParts(Tuning const& tuning, BinnedMatrix const& bins,
                             Workspace const& workspace, int depth, std::size_t most_slots) {
  constexpr std::size_t kLeast = std::size_t{192} << 20;
  // A byte for each value may go to speed: to the second copy of the bins, or else to histograms.
  auto bytes = std::max(kLeast, bins.IsTransposed() ? 0 : bins.Summary().n_values);
  if (tuning.whole_level_bytes > 0) bytes = tuning.whole_level_bytes;
  auto const room = std::min(most_slots, bytes / workspace.BytesPerSlot(1));
  std::uint32_t n_parts = 1;
  while (n_parts < kMostParts && SlotsOfCompleteTree(depth, n_parts) > room) n_parts *= 2;
  return n_parts;
}

}  // namespace

SplitBatch FirstOfLastParts(int depth, std::uint32_t n_parts) {
  auto const n_splits = (1U << depth) / 4;
  return {n_splits, std::max(1U, n_splits / n_parts)};
}

std::size_t SlotsOfCompleteTree(int depth, std::uint32_t n_parts) {
  auto const part = FirstOfLastParts(depth, n_parts);
  return part.first + part.count;
}

GrowthStrategy ChooseStrategy(Communicator const& comm, BinnedMatrix const& bins,
                              Workspaces const& workspaces, TreeParams const& params,
                              std::size_t n_targets, std::uint32_t most_trees) {
  auto const& group = bins.Rows()->Devices();
  auto const tuning = group.GetContext().Settings().tuning;
  auto const n_slots = SlotBudget(comm, tuning, bins, workspaces, params, n_targets);
  auto const room = RoomForDevicePlanning(tuning, params, n_slots);
  // Workers without NCCL between them add up their histograms through the host.
  bool const stays_on_gpus = comm.IsDistributed() ? comm.gpu_link.id != 0 : group.IsGpu();
  bool const is_dense_and_resident = !group.MayStream(comm) && bins.Format() != BinFormat::kSparse;
  // Parts would multiply the exchanges of several devices.
  bool const may_have_parts = is_dense_and_resident && n_targets == 1 && group.IsAlone(comm);
  if (!UsesDevicePlanning(stays_on_gpus, tuning, params, room, may_have_parts ? kMostParts : 1)) {
    return {std::min(n_slots, UsefulSlots(params)), false, 1};
  }
  auto const depth = params.split.max_depth;
  if (is_dense_and_resident && SlotsOfCompleteTree(depth, 1) <= room) {
    auto const n_batches =
        DivRoundUp(most_trees, TreesThatFit(comm, tuning, bins, workspaces, params, n_targets));
    auto const n_trees = DivRoundUp(most_trees, n_batches);
    if (n_trees > 1) return {n_slots, true, n_trees};
  }
  if (!may_have_parts) return {n_slots, true, 1};
  return {n_slots, true, 1, CountLastParts(tuning, bins, *workspaces[0], depth, room)};
}

}  // namespace shardwood

#include "tree/grow/strategy.h"

#include <algorithm>

#include "tree/sampling/rows.h"

namespace shardwood {
namespace {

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

/// Whether the devices plan the steps themselves. They then treat the tree as complete, so its
/// widest level must fit one step and the histogram slots, and `max_leaves` must not cut it short.
/// It pays only where the GPUs have no other reason to wait for the host.
bool UsesDevicePlanning(bool stays_on_gpus, Tuning const& tuning, TreeParams const& params,
                        std::size_t n_slots) {
  constexpr int kDeepest = 12;
  static_assert(1 << (kDeepest - 2) == kMaxSplitsPerStep);
  auto const depth = params.split.max_depth;
  // Planning on the devices is so much quicker that it may take half as many slots again.
  bool const is_limited = tuning.histogram_bytes > 0 || params.max_histogram_bytes < SIZE_MAX;
  auto const room = is_limited ? n_slots : std::min(n_slots * 3 / 2, params.max_stored_histograms);
  if (depth == 0 || depth > kDeepest) return false;
  if (std::size_t{1} << (depth - 1) > std::max(n_slots, room)) return false;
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
  auto const n_slots = std::size_t{1} << (params.split.max_depth - 1);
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

/// Up to eight parts, which save nearly half of the histograms and make a round up to 7% slower.
std::uint32_t CountLastParts(Tuning const& tuning, BinnedMatrix const& bins,
                             Workspace const& workspace, TreeParams const& params) {
  constexpr std::size_t kLeast = std::size_t{192} << 20;
  constexpr std::uint32_t kMostParts = 8;
  // A byte for each value may go to speed: to the second copy of the bins, or else to histograms.
  auto room = std::max(kLeast, bins.IsTransposed() ? 0 : bins.Summary().n_values);
  if (tuning.whole_level_bytes > 0) room = tuning.whole_level_bytes;
  auto const half = (workspace.BytesPerSlot(1) << params.split.max_depth) / 4;
  std::uint32_t n_parts = 1;
  while (n_parts < kMostParts && half + half / n_parts > room) n_parts *= 2;
  return n_parts;
}

}  // namespace

GrowthStrategy ChooseStrategy(Communicator const& comm, BinnedMatrix const& bins,
                              Workspaces const& workspaces, TreeParams const& params,
                              std::size_t n_targets, std::uint32_t most_trees) {
  auto const& group = bins.Rows()->Devices();
  auto const tuning = group.GetContext().Settings().tuning;
  auto const n_slots = SlotBudget(comm, tuning, bins, workspaces, params, n_targets);
  // Workers without NCCL between them add up their histograms through the host.
  bool const stays_on_gpus = comm.IsDistributed() ? comm.gpu_link.id != 0 : group.IsGpu();
  if (!UsesDevicePlanning(stays_on_gpus, tuning, params, n_slots)) {
    return {std::min(n_slots, UsefulSlots(params)), false, 1};
  }
  if (group.MayStream(comm) || bins.Format() == BinFormat::kSparse) return {n_slots, true, 1};
  auto const n_batches =
      DivRoundUp(most_trees, TreesThatFit(comm, tuning, bins, workspaces, params, n_targets));
  auto const n_trees = DivRoundUp(most_trees, n_batches);
  // Parts would multiply the exchanges of several devices.
  if (n_trees > 1 || n_targets > 1 || !group.IsAlone(comm)) return {n_slots, true, n_trees};
  return {n_slots, true, 1, CountLastParts(tuning, bins, *workspaces[0], params)};
}

}  // namespace shardwood

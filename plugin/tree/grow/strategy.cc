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
  // Planning on the host would take half as much again too, while it enlarges the histograms.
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
  return std::clamp<std::size_t>(budget / tree_bytes, 1, kMostTrees);
}

}  // namespace

GrowthStrategy ChooseStrategy(Communicator const& comm, BinnedMatrix const& bins,
                              Workspaces const& workspaces, TreeParams const& params,
                              std::size_t n_targets, std::uint32_t most_trees) {
  auto const& group = bins.Rows()->Devices();
  auto const tuning = group.GetContext().Settings().tuning;
  auto const n_slots = SlotBudget(comm, tuning, bins, workspaces, params, n_targets);
  // Workers without NCCL between them add up their histograms through the host.
  bool const has_nccl = comm.gpu_link.id != 0;
  bool const stays_on_gpus = comm.IsDistributed() ? has_nccl : group.IsGpu();
  if (!UsesDevicePlanning(stays_on_gpus, tuning, params, n_slots)) return {n_slots, false, 1};
  // Only NCCL between the workers shows that none of them streams rows.
  bool const may_stream = comm.IsDistributed() ? !has_nccl : group.Spills();
  if (may_stream || bins.Format() == BinFormat::kSparse) return {n_slots, true, 1};
  auto const n_batches =
      DivRoundUp(most_trees, TreesThatFit(comm, tuning, bins, workspaces, params, n_targets));
  return {n_slots, true, DivRoundUp(most_trees, n_batches)};
}

}  // namespace shardwood

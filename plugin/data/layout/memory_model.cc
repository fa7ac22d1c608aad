#include "data/layout/memory_model.h"

#include <algorithm>
#include <utility>

#include "data/bins/bins.h"
#include "data/gradient.h"
#include "data/raw.h"

namespace shardwood {
namespace {

/// Stored histograms may take one eighth of a budget.
constexpr std::size_t kHistogramShare = 8;
/// One piece of rows on its way to a device may take one thirty-second.
constexpr std::size_t kPieceShare = 32;
/// One page may take one sixteenth. Each costs some 20 microseconds in every pass.
constexpr std::size_t kPageShare = 16;

/// What training takes for each row beside its bins.
std::size_t RoundBytesPerRow(std::size_t n_outputs) {
  constexpr std::size_t kPerRow = 20;     // Label, weight, node, list entry and sampling factor.
  constexpr std::size_t kPerOutput = 12;  // Margin and gradient pair.
  return kPerRow + kPerOutput * n_outputs;
}

/// The GPU memory that one row takes during training.
struct RowBytes {
  std::size_t resident;  ///< If it stays on the GPU, where dense bins may be stored twice.
  std::size_t bins;      ///< One copy of its bins.
};

RowBytes EstimateRow(std::size_t n_rows, std::size_t n_columns, Footprint const& footprint) {
  auto const others = RoundBytesPerRow(footprint.n_outputs);
  if (footprint.n_values > 0 && !IsWorthDense(n_rows, n_columns, footprint.n_values)) {
    auto const bins = 8 + 4 * DivRoundUp(footprint.n_values, n_rows);  // An offset, and entries.
    return {bins + others, bins};
  }
  std::size_t const cell = footprint.max_bin > 256 ? 2 : 1;
  auto const by_row = PaddedColumns(n_columns) * cell;
  auto const by_feature = IsWorthTransposing(n_rows, n_columns, cell) ? n_columns * cell : 0;
  return {by_row + by_feature + others, by_row};
}

/// What the memory pools may reserve beyond what is in use. A GPU and its spill device each have
/// one, which CUDA enlarges by 32 MiB at a time.
std::size_t PoolSlack(std::size_t room) { return std::min(room / 3, std::size_t{64} << 20); }

/// The most that Shardwood may hold on `device`.
std::size_t LimitOn(Device& device, std::size_t budget) {
  return budget > 0 ? budget : device.HeldBytes() + device.FreeBytes();
}

/// The part of a limit that rows leave free: one and a half times the histograms' share, because
/// their old buffer is still there while a larger one is filled.
std::size_t GrowthShare(std::size_t limit) { return limit / kHistogramShare * 3 / 2; }

/// What the matrix may take on `device`: the limit, less what other matrices hold there, and less
/// the share for growing trees.
std::size_t RoomOn(Device& device, std::size_t limit, Footprint const& footprint, RowBytes row) {
  auto others = device.HeldBytes();
  auto const leave_out = [&](Layout const* own, std::size_t row_bytes) {
    for (int rank = 0; own != nullptr && rank < own->Devices().Size(); ++rank) {
      if (own->Devices().Members()[rank] != &device) continue;
      others -= std::min(others, own->RowsOn(rank) * row_bytes);
    }
  };
  leave_out(footprint.current, row.resident);
  leave_out(footprint.current_values, footprint.value_bytes);
  return limit - std::min(limit, others + GrowthShare(limit));
}

std::size_t ResidentBytes(Footprint const& footprint, RowBytes row) {
  return row.resident + (footprint.with_values ? footprint.value_bytes : 0);
}

/// How many rows `room` holds if none spills. There is then no spill device, and so only one pool.
std::size_t RowsWithin(std::size_t room, Footprint const& footprint, RowBytes row) {
  return (room - PoolSlack(room) / 2) / ResidentBytes(footprint, row);
}

/// How one device's rows are divided between the device itself and its spill device.
struct SpillPlan {
  std::size_t n_rows = 0;
  std::size_t n_resident = 0;
  std::size_t page_rows = 0;
  int spill_rank = 0;
};

/// The bytes that the sketch may take for each row of a rank. It takes no more than training will
/// take later, unless that is very little, so that the sketch is not the peak of a job.
std::size_t SketchBytesPerRow(Layout const& layout, int rank, std::size_t n_columns,
                              std::size_t budget) {
  constexpr std::size_t kAlwaysAllowed = std::size_t{64} << 20;
  auto& device = *layout.Devices().Members()[rank];
  auto const n_rows = layout.RowsOn(rank);
  auto const n_copies =
      !device.IsSpill() && IsWorthTransposing(layout.Rows(), n_columns, 1) ? 2 : 1;
  auto const later = n_columns * n_copies + RoundBytesPerRow(1);
  auto const wanted = std::max(later, kAlwaysAllowed / n_rows);
  if (device.IsSpill()) return wanted;
  auto room = device.FreeBytes();
  if (budget > 0) room = std::min(room, budget - std::min(budget, device.HeldBytes()));
  // A spill device sorts its rows in the same GPU's memory, so then most of that is left to it.
  auto const eighths = layout.Devices().Spills() ? 2 : 7;
  return std::min(wanted, room / 8 * eighths / n_rows);
}

std::size_t BudgetOf(Layout const& layout) {
  return layout.Devices().GetContext().Settings().gpu_bytes;
}

}  // namespace

std::size_t RowsThatFit(Device& device, std::size_t n_rows, std::size_t n_columns,
                        Footprint const& footprint, std::size_t budget) {
  if (n_rows == 0) return 0;
  auto const row = EstimateRow(n_rows, n_columns, footprint);
  return RowsWithin(RoomOn(device, LimitOn(device, budget), footprint, row), footprint, row);
}

std::size_t HistogramBytesWithin(std::size_t budget) {
  return budget / kHistogramShare / 2;  // The spill device on the same GPU takes the other half.
}

void SpillWhatDoesNotFit(std::size_t n_columns, Footprint const& footprint, std::size_t budget,
                         std::vector<Device*>* devices, std::vector<RowAssignment>* assignments) {
  auto const n_rows = assignments->back().end;
  if (n_rows == 0) return;
  auto const row = EstimateRow(n_rows, n_columns, footprint);
  auto const resident_bytes = ResidentBytes(footprint, row);

  std::vector<SpillPlan> plans(devices->size());
  std::size_t begin = 0;
  for (auto const& assignment : *assignments) {
    plans[assignment.rank].n_rows += assignment.end - std::exchange(begin, assignment.end);
  }
  for (std::size_t rank = 0; rank < plans.size(); ++rank) {
    auto& plan = plans[rank];
    auto const limit = LimitOn(*(*devices)[rank], budget);
    auto const room = RoomOn(*(*devices)[rank], limit, footprint, row);
    plan.n_resident = plan.n_rows;
    if (plan.n_rows <= RowsWithin(room, footprint, row)) continue;
    // Pages beyond this size would hide no more of the copying.
    constexpr std::size_t kLargestPage = std::size_t{64} << 20;
    constexpr std::size_t kMostPages = 4096;
    constexpr std::size_t kFewestPageRows = 256;
    auto const page_bytes = std::min(limit / kPageShare, kLargestPage);
    plan.page_rows = std::max({page_bytes / (row.bins + RoundBytesPerRow(footprint.n_outputs)),
                               DivRoundUp(plan.n_rows, kMostPages), kFewestPageRows});
    // A spilled row need not be fetched for each level if the GPU keeps a copy of its bins and
    // gradient, which is much smaller than a resident row. So all rows get that first, and only
    // what is left makes some of them resident.
    auto const copy_bytes = row.bins + sizeof(GradientPair);
    auto const taken = plan.n_rows * copy_bytes + PoolSlack(room);
    plan.n_resident = (room - std::min(room, taken)) / (resident_bytes - copy_bytes);
    plan.spill_rank = static_cast<int>(devices->size());
    devices->push_back(&(*devices)[rank]->SpillDevice());
  }

  // Each device keeps its first rows, and the rest of each of its shards is cut into pages.
  begin = 0;
  for (auto const& assignment : std::exchange(*assignments, {})) {
    auto& plan = plans[assignment.rank];
    auto const kept = std::min(plan.n_resident, assignment.end - begin);
    plan.n_resident -= kept;
    if (kept > 0 || begin == assignment.end) {
      begin += kept;
      assignments->push_back({assignment.rank, begin});
    }
    while (begin < assignment.end) {
      begin = std::min(assignment.end, begin + plan.page_rows);
      assignments->push_back({plan.spill_rank, begin});
    }
  }
}

std::size_t RoomForPages(Stream& spill, std::size_t growth_bytes) {
  auto& device = spill.GetDevice();
  auto const budget = spill.GetContext().Settings().gpu_bytes;
  auto const limit = std::min(LimitOn(device, budget), LimitOn(device, 0));
  // Pages may take what growth leaves of its share only under a budget. An allocation that then
  // finds no room goes to host memory, whereas on a full GPU it would fail.
  auto const share = GrowthShare(limit);
  auto const kept_free = limit == budget ? std::min(growth_bytes, share) : share;
  auto const room = limit - std::min(limit, device.HeldBytes() + kept_free);
  return room - PoolSlack(room);
}

SketchWidths ChooseSketchWidths(Communicator& comm, Layout const& layout, std::size_t n_columns,
                                bool weighted) {
  constexpr std::size_t kMostSortedCells = std::size_t{1} << 25;  // Sorting more is no quicker.
  // The sort needs two copies of each cell's 8-byte key, and of its 4-byte weight.
  std::size_t const sorting_bytes = weighted ? 24 : 16;
  auto const budget = BudgetOf(layout);
  SketchWidths widths{n_columns, layout.Devices().Spills() ? 1 : n_columns};
  for (int rank = 0; rank < layout.Devices().Size(); ++rank) {
    if (layout.RowsOn(rank) == 0) continue;
    // Sorting gets up to a third of the memory, and the loaded columns get the rest.
    auto const bytes = SketchBytesPerRow(layout, rank, n_columns, budget);
    auto const sorted =
        std::max<std::size_t>(1, std::min({widths.sorted, bytes / 3 / sorting_bytes,
                                           kMostSortedCells / layout.RowsOn(rank)}));
    auto const loaded = (bytes - std::min(bytes, sorted * sorting_bytes)) / sizeof(float);
    widths = {std::clamp<std::size_t>(loaded, 1, widths.loaded), sorted};
  }
  auto const smallest = [&](std::size_t width) {
    return static_cast<std::size_t>(comm.AllReduceMin(static_cast<std::int64_t>(width)));
  };
  // The columns are spread evenly over the fewest loads.
  auto const n_loads = DivRoundUp(n_columns, smallest(widths.loaded));
  return {DivRoundUp(n_columns, n_loads), smallest(widths.sorted)};
}

std::size_t CachedLeavesPerRow(Layout const& layout, std::size_t n_values) {
  constexpr std::size_t kAlwaysAllowed = std::size_t{128} << 20;
  if (layout.Devices().Spills() || BudgetOf(layout) > 0 || layout.Rows() == 0) return 0;
  auto count = std::max(n_values, kAlwaysAllowed / sizeof(float) / layout.Rows());
  for (int rank = 0; rank < layout.Devices().Size(); ++rank) {
    auto const spare = layout.Devices().Members()[rank]->FreeBytes() / kHistogramShare;
    count = std::min(count, spare / sizeof(float) / std::max<std::size_t>(layout.RowsOn(rank), 1));
  }
  return count;
}

std::size_t PieceRows(Layout const& layout, std::size_t n_columns) {
  // Pinned blocks up to this size are kept from call to call.
  constexpr std::size_t kLargestPiece = std::size_t{16} << 20;
  auto const budget = BudgetOf(layout);
  auto const bytes = budget > 0 ? std::min(kLargestPiece, budget / kPieceShare) : kLargestPiece;
  return std::max<std::size_t>(1, std::min(bytes / sizeof(float) / n_columns, layout.Rows()));
}

}  // namespace shardwood

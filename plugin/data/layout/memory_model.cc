#include "data/layout/memory_model.h"

#include <algorithm>
#include <utility>

#include "data/bins/bins.h"
#include "data/raw.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

struct RowBytes {
  std::size_t resident;
  std::size_t staged;
};

RowBytes EstimateRow(std::size_t n_rows, std::size_t n_columns, Footprint const& footprint) {
  constexpr std::size_t kPerRow = 20;     // Label, weight, node, list entry and sampling factor.
  constexpr std::size_t kPerOutput = 12;  // Margin and gradients.
  auto const others = kPerRow + kPerOutput * footprint.n_outputs;
  if (footprint.n_values > 0 && !IsWorthDense(n_rows, n_columns, footprint.n_values)) {
    auto const bins = 8 + 4 * DivRoundUp(footprint.n_values, n_rows);
    return {bins + others, bins + others};
  }
  std::size_t const cell = footprint.max_bin > 256 ? 2 : 1;
  auto const by_row = PaddedColumns(n_columns) * cell;
  return {by_row + n_columns * cell + others, by_row + others};
}

/// A device and its twin each have a memory pool, which CUDA enlarges by 32 MiB at a time.
std::size_t PoolSlack(std::size_t room) { return std::min(room / 3, std::size_t{64} << 20); }

/// What the matrix may take on `stream`, beside everything else that is there.
std::size_t RoomOn(Stream& stream, std::size_t budget, Footprint const& footprint, RowBytes row) {
  auto others = stream.HeldBytes();
  for (int rank = 0; footprint.current != nullptr && rank < footprint.current->Devices().Size();
       ++rank) {
    if (&footprint.current->Devices().At(rank) != &stream) continue;
    others -= std::min(others, footprint.current->RowsOn(rank) * row.resident);
  }
  if (budget == 0) budget = stream.HeldBytes() + stream.FreeBytes();
  return budget - std::min(budget, others + budget / kHistogramShare * 3 / 2);
}

}  // namespace

void SpillWhatDoesNotFit(std::size_t n_columns, Footprint const& footprint, std::size_t budget,
                         std::vector<Stream*>* devices, std::vector<RowAssignment>* assignments) {
  auto const n_rows = assignments->back().end;
  bool const has_limit =
      devices->front()->IsGpu() || (budget > 0 && GetSwitch(Switch::kCpuSpills) > 0);
  if (n_rows == 0 || !has_limit) return;
  auto const row = EstimateRow(n_rows, n_columns, footprint);

  struct Account {
    std::size_t wanted = 0;
    std::size_t resident = 0;
    std::size_t page_rows = 0;
    int overflow_rank = 0;
  };
  std::vector<Account> accounts(devices->size());
  std::size_t begin = 0;
  for (auto const& assignment : *assignments)
    accounts[assignment.rank].wanted += assignment.end - std::exchange(begin, assignment.end);
  for (std::size_t rank = 0; rank < accounts.size(); ++rank) {
    auto& account = accounts[rank];
    auto const room = RoomOn(*(*devices)[rank], budget, footprint, row);
    account.resident = account.wanted;
    if (account.wanted * row.resident <= room - PoolSlack(room) / 2) continue;
    // Two pages are in flight. Beyond this size they hide no more latency.
    constexpr std::size_t kLargestPage = std::size_t{64} << 20;
    constexpr std::size_t kMostPages = 4096;
    account.page_rows = std::max(std::min(room / 6, kLargestPage) / row.staged,
                                 DivRoundUp(account.wanted, kMostPages));
    account.page_rows = std::max<std::size_t>(account.page_rows, 256);
    auto const taken = 2 * account.page_rows * row.staged + PoolSlack(room);
    account.resident = (room - std::min(room, taken)) / row.resident;
    account.overflow_rank = static_cast<int>(devices->size());
    devices->push_back(&(*devices)[rank]->SpillDevice());
  }

  begin = 0;
  for (auto const& assignment : std::exchange(*assignments, {})) {
    auto& account = accounts[assignment.rank];
    auto const kept = std::min(account.resident, assignment.end - begin);
    account.resident -= kept;
    if (kept > 0 || begin == assignment.end) assignments->push_back({assignment.rank, begin += kept});
    while (begin < assignment.end) {
      assignments->push_back(
          {account.overflow_rank, begin = std::min(assignment.end, begin + account.page_rows)});
    }
  }
}

}  // namespace shardwood

#include "data/bins/ingest.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "collective/communicator.h"
#include "data/input/feed.h"
#include "data/sketch/sketch.h"
#include "runtime/error.h"
#include "runtime/stats.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

/// How many columns are on the devices at a time.
struct Widths {
  std::size_t loaded;
  std::size_t sorted;
};

std::size_t SmallestInWorld(std::size_t value) {
  return static_cast<std::size_t>(-LargestInWorld(-static_cast<std::int64_t>(value)));
}

/// The bytes for each of a rank's rows that sketching may take.
std::size_t Allowance(Layout const& layout, int rank, std::size_t n_columns) {
  constexpr std::size_t kAlwaysAllowed = std::size_t{64} << 20;
  constexpr std::size_t kRoundBytes = 32;  // What a round takes for each row, beside its bins.
  auto& stream = layout.Devices().At(rank);
  auto const n_rows = layout.RowsOn(rank);
  // Streamed rows have one copy of their bins, and the others two.
  auto const later = n_columns * (stream.IsSpill() ? 1 : 2) + kRoundBytes;
  auto const wanted = std::max(later, kAlwaysAllowed / n_rows);
  if (stream.IsSpill()) return wanted;
  auto room = stream.FreeBytes();
  if (auto const budget = CurrentLimits().gpu_bytes; budget > 0) {
    room = std::min(room, budget - std::min(budget, stream.HeldBytes()));
  }
  // The overflow twin sorts its rows in the same memory.
  return std::min(wanted, room / 8 * (layout.Devices().Spills() ? 2 : 7) / n_rows);
}

Widths ChooseWidths(Layout const& layout, std::size_t n_columns, bool weighted) {
  constexpr std::size_t kMostSortedCells = std::size_t{1} << 25;  // More are no quicker.
  std::size_t const sorting_bytes = weighted ? 24 : 16;
  Widths widths{n_columns, layout.Devices().Spills() ? 1 : n_columns};
  for (int rank = 0; rank < layout.Devices().Size(); ++rank) {
    if (layout.RowsOn(rank) == 0) continue;
    auto const bytes = Allowance(layout, rank, n_columns);
    auto const sorted =
        std::max<std::size_t>(1, std::min({widths.sorted, bytes / 3 / sorting_bytes,
                                           kMostSortedCells / layout.RowsOn(rank)}));
    auto const loaded = (bytes - std::min(bytes, sorted * sorting_bytes)) / sizeof(float);
    widths = {std::clamp<std::size_t>(loaded, 1, widths.loaded), sorted};
  }
  auto const n_loads = DivRoundUp(n_columns, SmallestInWorld(widths.loaded));
  return {DivRoundUp(n_columns, n_loads), SmallestInWorld(widths.sorted)};
}

/// Throws an error that says where `value` is.
template <typename... Parts>
void Blame(Layout const& layout, RowSource const& source, std::size_t column, float value,
           Parts const&... remedy) {
  Feed(layout, source, {column, 1}, nullptr, [&](Piece const& piece) {
    std::vector<float> values(piece.rows.n_rows);
    piece.device.Download(values.data(), piece.rows.dense, values.size() * sizeof(float));
    auto const found = std::ranges::find(values, value);
    if (found == values.end()) return;
    Fail("Chunk ", piece.chunk.index, ", column ", column, " holds ", value, " in its row ",
         piece.chunk_row + (found - values.begin()), ". ", remedy...);
  });
  Fail("Column ", column, " holds ", value, ". ", remedy...);
}

Sketch::Inspect RefuseBadValues(Layout const& layout, RowSource const& source) {
  if (source.Trusted() == Trust::kChecked) return {};
  return [&, categorical = source.Categorical()](std::size_t column, float low, float high) {
    for (auto const value : {low, high}) {
      if (std::isinf(value)) {
        Blame(layout, source, column, value,
              "Input data contains `inf` or a value too large for float32. Replace it, or pass it "
              "as `missing`.");
      }
      if (categorical[column] != 0 && !IsCategory(value)) {
        Blame(layout, source, column, value,
              "Invalid categorical value detected: codes must be non-negative and less than ",
              kMaxCategories, ".");
      }
    }
  };
}

BinnedMatrix IngestWhole(LayoutPtr const& layout, RowSource const& source, Sketch sketch) {
  RawMatrix const raw{layout, source};
  sketch.Add(raw, Sketch::kAllAtOnce);
  auto const pass = [&](RowsVisit const& visit) {
    layout->Devices().Run([&](int rank, Stream& stream) { visit(rank, stream, 0, raw.On(rank)); });
  };
  return {layout, sketch.Finish(), pass, raw.Sparse().GlobalStarts()};
}

BinnedMatrix IngestInParts(LayoutPtr const& layout, RowSource const& source, Sketch sketch,
                           Widths widths) {
  auto const n_columns = source.Columns();
  std::optional<PassChecksum> checksum;
  if (source.Trusted() == Trust::kUnstable) checksum.emplace(n_columns);
  {
    RawMatrix batch{layout, widths.loaded};
    for (std::size_t first = 0; first < n_columns; first += widths.loaded) {
      batch.Load(source, {first, std::min(widths.loaded, n_columns - first)},
                 checksum ? &*checksum : nullptr);
      sketch.Add(batch, widths.sorted);
    }
  }
  if (checksum) checksum->EndPass();
  if (layout->Devices().Spills()) TrimDevices();  // Each queue has its own pool.
  auto const pass = [&](RowsVisit const& visit) {
    Feed(*layout, source, {0, n_columns}, nullptr, [&](Piece const& piece) {
      visit(piece.rank, piece.device, piece.rank_row, piece.rows);
      if (checksum) checksum->Add(piece, 0);
    });
    if (checksum) checksum->EndPass();
  };
  return {layout, sketch.Finish(), pass, nullptr};
}

}  // namespace

BinnedMatrix Ingest(LayoutPtr const& layout, RowSource const& source, Column<float> const& weights,
                    int max_bin, Cuts const& given) {
  auto const n_columns = source.Columns();
  bool const dense = n_columns > 0 && IsWorthDense(source.Rows(), n_columns, source.Values());
  Sketch sketch{weights, source.Categorical(), max_bin, given, RefuseBadValues(*layout, source)};
  auto bins = LargestInWorld(dense ? 0 : 1) != 0
                  ? IngestWhole(layout, source, std::move(sketch))
                  : IngestInParts(layout, source, std::move(sketch),
                                  ChooseWidths(*layout, n_columns, static_cast<bool>(weights)));
  if (given.Features() == 0) AddStat(Stat::kSketches);
  return bins;
}

}  // namespace shardwood

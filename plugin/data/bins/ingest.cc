#include "data/bins/ingest.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "data/input/pass_checksum.h"
#include "data/input/pieces.h"
#include "data/layout/memory_model.h"
#include "data/sketch/sketch.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "runtime/stats.h"

namespace shardwood {
namespace {

/// Reads `column` once more to find a bad `value`, and throws an error that says where it is.
template <typename... Parts>
void FailAtValue(Layout const& layout, RowSource const& source, std::size_t column, float value,
                 Parts const&... remedy) {
  // Pieces do not come in row order, and the message must not depend on the number of GPUs.
  std::optional<std::pair<std::size_t, std::size_t>> first;  // The chunk, and the row in it.
  ForEachPiece(layout, source, {column, 1}, nullptr, [&](Piece const& piece) {
    std::vector<float> values(piece.rows.n_rows);
    piece.stream.Download(values.data(), piece.rows.dense, values.size() * sizeof(float));
    auto const found = std::ranges::find(values, value);
    if (found == values.end()) return;
    std::pair const place{piece.chunk.index, piece.chunk_row + (found - values.begin())};
    first = std::min(place, first.value_or(place));
  });
  if (first) {
    Fail("Chunk ", first->first, ", column ", column, " holds ", value, " in its row ",
         first->second, ". ", remedy...);
  }
  Fail("Column ", column, " holds ", value, ". ", remedy...);
}

/// Any bad value is the smallest or the largest of its column, so checking those two is enough.
Sketch::CheckRange RefuseBadValues(Layout const& layout, RowSource const& source) {
  if (source.ChecksNeeded() == SourceChecks::kNone) return {};
  return [&, categorical = source.Categorical()](std::size_t column, float low, float high) {
    for (auto const value : {low, high}) {
      if (std::isinf(value)) {
        FailAtValue(layout, source, column, value, kInfinityRemedy);
      }
      if (categorical[column] != 0 && !IsCategory(value)) {
        FailAtValue(layout, source, column, value,
                    "Invalid categorical value detected: codes must be non-negative and less than ",
                    kMaxCategories, ".");
      }
    }
  };
}

/// Loads all values onto the shards at once, and sketches and bins them there.
BinnedMatrix IngestWhole(Communicator& comm, LayoutPtr const& layout, RowSource const& source,
                         Sketch sketch) {
  RawMatrix const raw{layout, source};
  sketch.Add(comm, raw, Sketch::kAllAtOnce);
  auto const pass = [&](RowsVisit const& visit) {
    layout->Devices().Run([&](int rank, Stream& stream) { visit(rank, stream, 0, raw.On(rank)); });
  };
  return {layout, sketch.Finish(), pass, raw.Sparse().RowStarts()};
}

/// Sketches a batch of columns at a time, and then bins a piece of rows at a time.
BinnedMatrix IngestInParts(Communicator& comm, LayoutPtr const& layout, RowSource const& source,
                           Sketch sketch, SketchWidths widths) {
  auto const n_columns = source.Columns();
  std::optional<PassChecksum> checksum;
  if (source.ChecksNeeded() == SourceChecks::kValuesAndPasses) checksum.emplace(n_columns);
  {
    RawMatrix batch{layout, widths.loaded};
    for (std::size_t first = 0; first < n_columns; first += widths.loaded) {
      batch.Load(source, {first, std::min(widths.loaded, n_columns - first)},
                 checksum ? &*checksum : nullptr);
      sketch.Add(comm, batch, widths.sorted);
    }
  }
  if (checksum) checksum->EndPass();
  // A GPU and its spill device have separate pools, and neither can use what the other has freed.
  if (layout->Devices().Spills()) layout->Devices().GetContext().Trim();
  auto const pass = [&](RowsVisit const& visit) {
    ForEachPiece(*layout, source, {0, n_columns}, nullptr, [&](Piece const& piece) {
      visit(piece.rank, piece.stream, piece.rank_row, piece.rows);
      if (checksum) checksum->Add(piece, 0);
    });
    if (checksum) checksum->EndPass();
  };
  return {layout, sketch.Finish(), pass, nullptr};
}

}  // namespace

BinnedMatrix Ingest(Communicator& comm, LayoutPtr const& layout, RowSource const& source,
                    Column<float> const& weights, int max_bin, Cuts const& given) {
  NvtxRange const range{"ingest"};
  auto const n_columns = source.Columns();
  Sketch sketch{comm,    weights, source.Categorical(),
                max_bin, given,   RefuseBadValues(*layout, source)};
  // The two ways make different collectives, so all workers must take the same one.
  auto bins =
      comm.Any(!RawMatrix::LoadsDensely(source))
          ? IngestWhole(comm, layout, source, std::move(sketch))
          : IngestInParts(comm, layout, source, std::move(sketch),
                          ChooseSketchWidths(comm, *layout, n_columns, static_cast<bool>(weights)));
  if (given.Features() == 0) AddStat(Stat::kSketches);
  return bins;
}

}  // namespace shardwood

// Reads bins that are packed bit by bit, as in XGBoost's ELLPACK pages, where they lie.
//
// Each row has the same number of symbols. If that is one for each column, a symbol counts the bins
// within its column. Otherwise it counts through the bins of all columns, and a short row is padded
// with missing symbols.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "data/input/source.h"
#include "runtime/stream.h"

namespace shardwood {

/// Where one symbol lies in every row. It has the memory layout of `xgboost::EllpackField`.
struct alignas(16) PackedField {
  std::uint32_t first_bin;  ///< The bin that the symbol 0 stands for.
  std::uint32_t mask;       ///< A one for each of its bits. This is also its missing symbol.
  std::uint32_t offset;     ///< Its first bit within the row.
};

/// One page. All pointers must be readable on the device.
struct PackedBins {
  /// The page's bytes may lie in two parts, of which the first has `first_part_bytes`.
  std::uint8_t const* first_part;
  std::size_t first_part_bytes = SIZE_MAX;
  std::uint8_t const* second_part = nullptr;
  std::size_t padding_bytes = 0;  ///< Before the first row.
  std::uint32_t row_symbols;
  std::uint32_t row_bits;
  bool has_missing;

  /// One for each symbol of a row, whose bits then run from the lowest to the highest. If this is
  /// null, all symbols have one width and one `missing_symbol`, and their highest bit comes first.
  PackedField const* fields = nullptr;
  std::uint32_t missing_symbol = 0;
};

/// Visits the page as `place`, which says all but how to read it. `of_bin` is from
/// `EntryOfEachBin`. `reader` must be current.
void VisitPackedBins(Stream& reader, PackedBins const& page, Cuts const& cuts,
                     std::vector<Entry> const& of_bin, Chunk place,
                     std::function<void(Chunk const&)> const& visit);

}  // namespace shardwood

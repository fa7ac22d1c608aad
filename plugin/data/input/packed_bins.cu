#include <bit>

#include "data/input/packed_bins.h"
#include "runtime/buffer.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

/// An item is one symbol of one row. It writes its value, if it has one among `columns`.
struct Unpack {
  PackedBins page;
  std::uint32_t const* column_starts;  ///< Null unless a row has a symbol for each column.
  Entry const* of_bin;
  std::size_t first_row;
  ColumnRange symbols;
  ColumnRange columns;
  float* out;

  [[nodiscard]] SHARDWOOD_HD PackedField FieldOf(std::uint32_t symbol) const {
    if (page.fields != nullptr) return page.fields[symbol];
    auto const width = page.row_bits / page.row_symbols;
    return {column_starts != nullptr ? column_starts[symbol] : 0, ~0U >> (32 - width),
            symbol * width};
  }

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Read(std::size_t row, PackedField field) const {
    bool const lowest_first = page.fields != nullptr;
    auto const first_bit = row * page.row_bits + field.offset;
    // `window` gets the bytes that hold the symbol, in which it ends at bit `end`.
    auto const end = first_bit % 8 + std::popcount(field.mask);
    auto const n_bytes = DivRoundUp(end, 8);
    std::uint64_t window = 0;
    for (std::size_t k = 0; k < n_bytes; ++k) {
      auto const at = page.padding_bytes + first_bit / 8 + k;
      std::uint64_t const byte = at < page.first_part_bytes
                                     ? page.first_part[at]
                                     : page.second_part[at - page.first_part_bytes];
      window |= byte << 8 * (lowest_first ? k : n_bytes - 1 - k);
    }
    return (window >> (lowest_first ? first_bit % 8 : 8 * n_bytes - end)) & field.mask;
  }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const row = item / symbols.count;
    auto const field = FieldOf(static_cast<std::uint32_t>(symbols.first + item % symbols.count));
    auto const symbol = Read(first_row + row, field);
    if (page.has_missing && symbol == (page.fields != nullptr ? field.mask : page.missing_symbol)) {
      return;
    }
    auto const entry = of_bin[field.first_bin + symbol];
    if (auto const k = entry.column - columns.first; k < columns.count) {
      out[row * columns.count + k] = entry.value;
    }
  }
};

}  // namespace

void VisitPackedBins(Stream& reader, PackedBins const& page, Cuts const& cuts,
                     std::vector<Entry> const& of_bin, Chunk place,
                     std::function<void(Chunk const&)> const& visit) {
  bool const is_by_column = page.row_symbols == cuts.Features();
  Buffer<std::uint32_t> const starts{reader, cuts.starts};
  Buffer<Entry> const entries{reader, of_bin};
  place.reader = &reader;
  place.read = [&](std::size_t begin, std::size_t end, ColumnRange columns, float* out) {
    reader.Fill(out, 0xFF, (end - begin) * columns.count * sizeof(float));  // That is a NaN.
    auto const symbols = is_by_column ? columns : ColumnRange{0, page.row_symbols};
    ForEach(reader, (end - begin) * symbols.count,
            Unpack{page, is_by_column ? starts.Data() : nullptr, entries.Data(), begin, symbols,
                   columns, out});
  };
  visit(place);
}

}  // namespace shardwood

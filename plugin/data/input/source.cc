#include "data/input/source.h"

#include <algorithm>

#include "runtime/math.h"
#include "runtime/threads.h"

namespace shardwood {

void Densify(HostPage const& page, std::size_t begin, std::size_t end, std::size_t n_columns,
             float* out) {
  ParallelFor(end - begin, DivRoundUp(std::size_t{1} << 15, n_columns), [&](std::size_t row) {
    auto* const cells = out + row * n_columns;
    std::fill_n(cells, n_columns, kMissing);
    for (auto const& entry : page.Row(begin + row)) cells[entry.column] = entry.value;
  });
}

void RowSource::ForEachChunk(std::function<void(Chunk const&)> const& visit) const {
  std::size_t index = 0;
  ForEachPage([&, n_columns = Columns()](HostPage const& page) {
    auto const read = [&](std::size_t begin, std::size_t end, ColumnRange columns, float* out) {
      for (auto row = begin; row < end; ++row, out += columns.count) {
        auto const entries = page.Row(row);
        if (entries.size() == n_columns) {  // A full row has each column in its place.
          std::ranges::transform(entries.subspan(columns.first, columns.count), out, &Entry::value);
          continue;
        }
        std::fill_n(out, columns.count, kMissing);
        for (auto entry = std::ranges::lower_bound(entries, columns.first, {}, &Entry::column);
             entry != entries.end() && entry->column < columns.first + columns.count; ++entry) {
          out[entry->column - columns.first] = entry->value;
        }
      }
    };
    visit({index++, page.first_row, page.Rows(), nullptr, read});
  });
}

}  // namespace shardwood

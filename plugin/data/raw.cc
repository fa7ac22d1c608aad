#include "data/raw.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "data/input/feed.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

Ragged<Entry> LoadSparse(LayoutPtr const& layout, RowSource const& source) {
  auto starts = std::make_shared<std::vector<std::uint64_t>>(1, 0);
  source.ForEachPage([&](HostPage const& page) {
    for (std::size_t row = 0; row < page.Rows(); ++row) {
      starts->push_back(starts->back() + page.Row(row).size());
    }
  });
  Ragged<Entry> entries{layout, starts};
  source.ForEachPage([&](HostPage const& page) {
    entries.Upload({page.entries + page.offsets.front(), page.entries + page.offsets.back()},
                   (*starts)[page.first_row]);
  });
  return entries;
}

}  // namespace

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
        if (entries.size() == n_columns) {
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

RawMatrix::RawMatrix(LayoutPtr layout, RowSource const& source)
    : layout_{std::move(layout)}, n_columns_{source.Columns()}, resolution_{source.Resolution()} {
  if (n_columns_ > 0 && IsWorthDense(source.Rows(), n_columns_, source.Values())) {
    dense_ = {layout_, n_columns_};
    Load(source, {0, n_columns_}, nullptr);
  } else {
    sparse_ = LoadSparse(layout_, source);
  }
}

RawMatrix::RawMatrix(LayoutPtr layout, std::size_t n_columns)
    : layout_{std::move(layout)}, n_columns_{n_columns}, dense_{layout_, n_columns} {}

void RawMatrix::Load(RowSource const& source, ColumnRange columns, PassChecksum* checksum) {
  n_columns_ = columns.count;
  Feed(*layout_, source, columns, &dense_, [&](Piece const& piece) {
    if (checksum != nullptr) checksum->Add(piece, columns.first);
  });
}

void RawMatrix::Reshard(LayoutPtr const& layout) {
  dense_.Reshard(layout);
  sparse_.Reshard(layout);
  layout_ = layout;
}

}  // namespace shardwood

#include "data/raw.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/threads.h"

namespace shardwood {
namespace {

Column<float> LoadDense(LayoutPtr const& layout, RowSource const& source) {
  constexpr std::size_t kChunkCells = std::size_t{1} << 24;
  auto const n_columns = source.Columns();
  auto const chunk_rows = std::min(DivRoundUp(kChunkCells, n_columns), source.Rows());
  Column<float> column{layout, n_columns};
  auto const chunk = std::make_unique_for_overwrite<float[]>(chunk_rows * n_columns);
  source.ForEachPage([&](HostPage const& page) {
    for (std::size_t begin = 0; begin < page.Rows(); begin += chunk_rows) {
      auto const end = std::min(begin + chunk_rows, page.Rows());
      Densify(page, begin, end, n_columns, chunk.get());
      column.Upload({chunk.get(), (end - begin) * n_columns}, 0, page.first_row + begin);
    }
  });
  return column;
}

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

RawMatrix::RawMatrix(LayoutPtr layout, RowSource const& source)
    : layout_{std::move(layout)}, n_columns_{source.Columns()} {
  if (n_columns_ > 0 && IsWorthDense(source.Rows(), n_columns_, source.Values())) {
    dense_ = LoadDense(layout_, source);
  } else {
    sparse_ = LoadSparse(layout_, source);
  }
}

void RawMatrix::Reshard(LayoutPtr const& layout) {
  dense_.Reshard(layout);
  sparse_.Reshard(layout);
  layout_ = layout;
}

}  // namespace shardwood

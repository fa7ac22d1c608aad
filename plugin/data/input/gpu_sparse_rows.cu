#include "data/input/gpu_reader.h"
#include "data/input/gpu_sparse_rows.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct ReadCell {
  RawView rows;
  std::size_t first_row;
  ColumnRange columns;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const column = static_cast<std::uint32_t>(columns.first + i % columns.count);
    out[i] = rows.At(first_row + i / columns.count, column);
  }
};

}  // namespace

void VisitSparseRowsOnGpu(int ordinal, RawView const& rows,
                          std::function<void(Chunk const&)> const& visit) {
  WithGpuReader(ordinal, [&](Stream& reader) {
    auto const read = [&](std::size_t begin, std::size_t end, ColumnRange columns, float* out) {
      ForEach(reader, (end - begin) * columns.count, ReadCell{rows, begin, columns, out});
    };
    visit({0, 0, rows.n_rows, &reader, read});
  });
}

}  // namespace shardwood

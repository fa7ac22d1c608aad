// The kernels of table.h, which read a table on the device that holds it.
#include <vector>

#include "data/input/table.h"
#include "runtime/buffer.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

/// Reads one cell, whose type is only known at run time.
struct ReadCell {
  std::byte const* place;
  float missing;
  float* value;

  template <typename T>
  SHARDWOOD_HD void operator()(T /*type*/) const {
    *value = ToValue(*reinterpret_cast<T const*>(place), missing);
  }
};

struct GatherCell {
  ArrayColumn const* columns;  ///< Those that are being read.
  std::size_t n_columns;
  RecodingView recoding;
  std::size_t first_column;
  std::size_t first_row;
  float missing;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const index = i % n_columns;
    auto const column = columns[index];
    auto const row = static_cast<std::int64_t>(first_row + i / n_columns);
    float value = kMissing;
    DispatchValueType(column.type, ReadCell{column.data + row * column.stride, missing, &value});
    if (column.IsMasked(row)) value = kMissing;
    out[i] = recoding(first_column + index, value);
  }
};

struct RepeatCell {
  float const* row;  ///< Null if the row has only the value `first`, which saves an upload.
  float first;
  std::size_t width;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    out[i] = row != nullptr ? row[i % width] : first;
  }
};

}  // namespace

void Gather(Stream& stream, Table const& table, std::size_t begin, std::size_t end,
            ColumnRange columns, float* out) {
  std::vector<ArrayColumn> wanted;
  table.ForEachBlock(columns, [&](ArrayBlock block, std::size_t /*column*/) {
    for (std::size_t i = 0; i < block.n_columns; ++i, block.first.data += block.step) {
      wanted.push_back(block.first);
    }
  });
  Buffer<ArrayColumn> const on_device{stream, wanted};
  Buffer<std::int32_t> const starts{stream, table.recoding.starts};
  Buffer<std::int32_t> const codes{stream, table.recoding.codes};
  ForEach(stream, (end - begin) * columns.count,
          GatherCell{on_device.Data(), columns.count, RecodingView{starts.Data(), codes.Data()},
                     columns.first, begin, table.missing, out});
}

void Repeat(Stream& stream, std::span<float const> row, std::size_t n_rows, float* out) {
  Buffer<float> const values{stream, row.first(row.size() > 1 ? row.size() : 0)};
  ForEach(stream, n_rows * row.size(), RepeatCell{values.Data(), row[0], row.size(), out});
}

}  // namespace shardwood

#include "data/input/table.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/error.h"

namespace shardwood {
namespace {

/// Writes rows [begin, end) of `block`, whose cells have the type `T`, to `out`, whose rows are
/// `width` floats apart. The first two loops are for contiguous cells, so that they are vectorised.
template <typename T>
void ReadBlock(ArrayBlock const& block, std::int64_t begin, std::int64_t end, float missing,
               std::int64_t width, float* out) {
  constexpr auto kSize = static_cast<std::int64_t>(sizeof(T));
  auto const down = block.first.stride / kSize;  // Cells from one row to the next.
  auto const across = block.step / kSize;        // Cells from one column to the next.
  auto const count = static_cast<std::int64_t>(block.n_columns);
  auto const* const cells = reinterpret_cast<T const*>(block.first.data) + begin * down;
  auto const value_of = [missing](T cell) { return ToValue(cell, missing); };
  if (across == 1 && down == count && width == count) {
    std::transform(cells, cells + (end - begin) * count, out, value_of);
  } else if (across == 1 && count > 1) {
    for (std::int64_t row = 0; row < end - begin; ++row) {
      std::transform(cells + row * down, cells + row * down + count, out + row * width, value_of);
    }
  } else {
    for (std::int64_t column = 0; column < count; ++column) {
      for (std::int64_t row = 0; row < end - begin; ++row) {
        out[row * width + column] = value_of(cells[row * down + column * across]);
      }
    }
  }
  if (block.first.present == nullptr) return;
  for (auto row = begin; row < end; ++row) {
    if (block.first.IsMasked(row)) out[(row - begin) * width] = kMissing;
  }
}

}  // namespace

Table::Table(char const* name, std::vector<ArrayBlock> blocks, float missing, Recoding recoding)
    : name{name}, blocks{std::move(blocks)}, missing{missing}, recoding{std::move(recoding)} {
  if (!this->blocks.empty()) n_rows = this->blocks.front().n_rows;
  for (auto const& block : this->blocks) {
    if (block.n_rows == n_rows) continue;
    Fail(name, " has columns of ", n_rows, " and of ", block.n_rows, " rows.");
  }
}

std::size_t Table::Columns() const {
  std::size_t total = 0;
  for (auto const& block : blocks) total += block.n_columns;
  return total;
}

float const* AsDense(Table const& table) {
  constexpr auto kSize = static_cast<std::int64_t>(sizeof(float));
  auto const n_columns = table.Columns();
  auto const row_bytes = static_cast<std::int64_t>(n_columns) * kSize;
  bool is_dense = IsNan(table.missing) && table.recoding.codes.empty();
  std::byte const* first = nullptr;
  table.ForEachBlock({0, n_columns}, [&](ArrayBlock const& block, std::size_t column) {
    if (column == 0) first = block.first.data;
    is_dense = is_dense && block.first.type == ValueType::kFloat32 &&
               block.first.present == nullptr && block.first.data == first + column * kSize &&
               (block.first.stride == row_bytes || table.n_rows <= 1) &&
               (block.step == kSize || block.n_columns == 1);
  });
  return is_dense ? reinterpret_cast<float const*>(first) : nullptr;
}

float* WritableCells(Table const& out, std::size_t n_rows, std::size_t n_columns) {
  auto const* dense = AsDense(out);
  if (out.n_rows != n_rows || out.Columns() != n_columns || (n_rows > 0 && dense == nullptr)) {
    Fail("The result must be a C-ordered float32 array of ", n_rows, " x ", n_columns, " values.");
  }
  return const_cast<float*>(dense);
}

void ReadOnHost(Table const& table, std::size_t begin, std::size_t end, ColumnRange columns,
                float* out) {
  table.ForEachBlock(columns, [&](ArrayBlock const& block, std::size_t column) {
    DispatchValueType(block.first.type, [&]<typename T>(T) {
      ReadBlock<T>(block, static_cast<std::int64_t>(begin), static_cast<std::int64_t>(end),
                   table.missing, static_cast<std::int64_t>(columns.count),
                   out + (column - columns.first));
    });
  });
  for (std::size_t index = 0; index < columns.count; ++index) {
    auto const column = columns.first + index;
    if (!table.recoding.HasCategories(column)) continue;
    for (auto i = index; i < (end - begin) * columns.count; i += columns.count) {
      out[i] = table.recoding(column, out[i]);
    }
  }
}

void WaitForTables([[maybe_unused]] Stream& stream,
                   [[maybe_unused]] std::span<Table const* const> tables) {
#if SHARDWOOD_CUDA
  StreamScope const scope{stream};
  std::set<std::int64_t> cuda_streams;
  for (auto const* table : tables) {
    for (auto const& block : table->blocks) {
      if (block.n_rows == 0 || block.n_columns == 0) continue;  // Its address may be null.
      gpu::CheckOwnership(stream, block.first.data, table->name);
      cuda_streams.insert(block.cuda_stream);
      if (block.first.present == nullptr) continue;
      gpu::CheckOwnership(stream, block.first.present, table->name);
      cuda_streams.insert(block.mask_cuda_stream);
    }
  }
  for (auto const cuda_stream : cuda_streams) gpu::WaitForStream(stream, cuda_stream);
#endif
}

}  // namespace shardwood

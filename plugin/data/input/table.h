// Describes a user's dense arrays or data frame, in host or GPU memory, and reads them in place.
// Training and prediction both read their dense input through this.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "data/input/cell.h"
#include "data/input/recoding.h"
#include "data/input/source.h"
#include "runtime/stream.h"

namespace shardwood {

/// One array: a matrix with any strides, or a column of a data frame.
struct ArrayBlock {
  ArrayColumn first;  ///< Only a block of one column may have a validity bitmap.
  std::int64_t step;  ///< Bytes from one column to the next.
  std::size_t n_rows;
  std::size_t n_columns;
  /// The CUDA streams on which the user's library may still be writing the cells and the bitmap,
  /// as the CUDA array interface numbers them. 0 if it names none.
  std::int64_t cuda_stream = 0;
  std::int64_t mask_cuda_stream = 0;
};

/// Describes [row][column] cells of floats or doubles with no gaps between them.
template <std::floating_point T>
ArrayBlock DenseBlock(T const* cells, std::size_t n_rows, std::size_t n_columns) {
  constexpr auto kSize = static_cast<std::int64_t>(sizeof(T));
  ArrayColumn const first{reinterpret_cast<std::byte const*>(cells),
                          kSize * static_cast<std::int64_t>(n_columns),
                          std::same_as<T, float> ? ValueType::kFloat32 : ValueType::kFloat64};
  return {first, kSize, n_rows, n_columns};
}

/// Arrays side by side. It owns none of their memory.
struct Table {
  Table() = default;
  /// Throws unless all blocks have the same number of rows.
  Table(char const* name, std::vector<ArrayBlock> blocks, float missing = kMissing,
        Recoding recoding = {});

  [[nodiscard]] std::size_t Columns() const;

  /// Calls `visit(block, column)` with the part of each block that lies in `columns`, and with the
  /// number of that part's first column in the table.
  template <typename Visit>
  void ForEachBlock(ColumnRange columns, Visit const& visit) const {
    std::size_t block_end = 0;
    for (auto block : blocks) {
      auto const block_begin = block_end;
      block_end += block.n_columns;
      auto const begin = std::max(block_begin, columns.first);
      auto const end = std::min(block_end, columns.first + columns.count);
      if (begin >= end) continue;
      block.first.data += static_cast<std::int64_t>(begin - block_begin) * block.step;
      block.n_columns = end - begin;
      visit(block, begin);
    }
  }

  char const* name = "";  ///< Begins a sentence in errors, such as "The data".
  std::vector<ArrayBlock> blocks;
  std::size_t n_rows = 0;
  float missing = kMissing;  ///< The user's mark for a missing value.
  Recoding recoding;         ///< Applied to the values as they are read.
};

/// The table's own memory, if that already is [row][column] floats with NaN for what is missing.
/// Otherwise null.
float const* AsDense(Table const& table);
/// The memory of an array that is to receive a result. Throws unless it is dense and has this
/// shape.
float* WritableCells(Table const& out, std::size_t n_rows, std::size_t n_columns);

/// Writes rows [begin, end) of a table in host memory to `out` as [row][column], with NaN for what
/// is missing. It works on the calling thread, and several threads may call it at once.
void ReadOnHost(Table const& table, std::size_t begin, std::size_t end, ColumnRange columns,
                float* out);

/// Queues the same for a table and an `out` on the device of `stream`, which must be current.
void Gather(Stream& stream, Table const& table, std::size_t begin, std::size_t end,
            ColumnRange columns, float* out);
inline void Gather(Stream& stream, Table const& table, std::size_t begin, std::size_t end,
                   float* out) {
  Gather(stream, table, begin, end, {0, table.Columns()}, out);
}

/// Queues making `row`, which is in host memory, each of the `n_rows` rows of `out`.
void Repeat(Stream& stream, std::span<float const> row, std::size_t n_rows, float* out);

/// Throws unless the tables lie on the GPU of `stream`. Then makes `stream` wait for the work that
/// the user's library has queued on them. Afterwards they may be used on `stream`, and on no other.
void WaitForTables(Stream& stream, std::span<Table const* const> tables);

namespace gpu {
/// Throws unless `pointer` is in the memory of the GPU of `stream`, which must be current.
void CheckOwnership(Stream& stream, void const* pointer, char const* what);
/// Makes `stream`, which must be current, wait for what is queued on another library's stream.
void WaitForStream(Stream& stream, std::int64_t cuda_stream);
}  // namespace gpu

}  // namespace shardwood

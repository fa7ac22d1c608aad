#include "data/input/chunk_arrays.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "runtime/error.h"
#include "runtime/math.h"
#include "runtime/threads.h"

namespace shardwood::api {
namespace {

using predict::ValueType;

// In the order of `ValueType`.
using CellTypes =
    std::tuple<_Float16, float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
               std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, long double>;

/// Writes rows [begin, end) of `block` to `out`, whose rows are `width` apart.
template <typename T>
void Convert(ArrayBlock const& block, std::int64_t begin, std::int64_t end, float missing,
             std::int64_t width, float* out) {
  constexpr auto kSize = static_cast<std::int64_t>(sizeof(T));
  auto const down = block.first.stride / kSize;
  auto const across = block.step / kSize;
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
    if ((block.first.present[row / 8] >> row % 8 & 1) == 0) out[(row - begin) * width] = kMissing;
  }
}

constexpr auto kConverters =
    std::apply([]<typename... T>(T...) { return std::array{&Convert<T>...}; }, CellTypes{});

template <typename T>
std::span<T const> AsVector(ArrayBlock const& block, ValueType type) {
  if (block.first.type != type || block.n_columns != 1 ||
      (block.n_rows > 1 && block.first.stride != sizeof(T))) {
    Fail("A CSR matrix needs contiguous int64, int32 and float32 arrays.");
  }
  return {reinterpret_cast<T const*>(block.first.data), block.n_rows};
}

}  // namespace

ChunkArrays ChunkArrays::Dense(std::vector<ArrayBlock> blocks, Stream* owner, float missing,
                               Recoding recoding) {
  ChunkArrays chunk{missing};
  chunk.recoding_ = std::move(recoding);
  chunk.blocks_ = std::move(blocks);
  chunk.n_rows_ = chunk.blocks_.at(0).n_rows;
  for (auto const& block : chunk.blocks_) {
    if (block.n_rows == chunk.n_rows_) continue;
    Fail("It has columns of ", chunk.n_rows_, " and of ", block.n_rows, " rows.");
  }
  chunk.owner_ = owner;
  if (owner != nullptr) AwaitArrays(*owner, chunk.blocks_);
  return chunk;
}

ChunkArrays ChunkArrays::Csr(std::vector<ArrayBlock> const& arrays, float missing) {
  ChunkArrays chunk{missing};
  auto const indptr = chunk.indptr_ = AsVector<std::int64_t>(arrays.at(0), ValueType::kInt64);
  chunk.indices_ = AsVector<std::uint32_t>(arrays.at(1), ValueType::kInt32);
  chunk.values_ = AsVector<float>(arrays.at(2), ValueType::kFloat32);
  if (indptr.empty() || indptr.front() < 0 || !std::ranges::is_sorted(indptr) ||
      std::cmp_greater(indptr.back(), std::min(chunk.indices_.size(), chunk.values_.size()))) {
    Fail("The CSR matrix's indptr does not fit its values.");
  }
  chunk.n_rows_ = indptr.size() - 1;
  return chunk;
}

std::size_t ChunkArrays::Columns() const {
  std::size_t total = 0;
  for (auto const& block : blocks_) total += block.n_columns;
  return total;
}

void ChunkArrays::CheckColumns(std::size_t n_columns) const {
  if (!IsSparse()) {
    if (Columns() != n_columns) Fail("It has ", Columns(), " columns instead of ", n_columns, ".");
    return;
  }
  ParallelFor(n_rows_, 4096, [&](std::size_t row) {
    for (auto i = indptr_[row]; i < indptr_[row + 1]; ++i) {
      if (indices_[i] < n_columns && (i == indptr_[row] || indices_[i - 1] < indices_[i])) continue;
      Fail("Row ", row, " has the column index ", static_cast<std::int32_t>(indices_[i]),
           ", but indices must ascend and stay below ", n_columns, ".");
    }
  });
}

template <typename Visit>
void ChunkArrays::ForEachBlock(ColumnRange columns, Visit const& visit) const {
  std::size_t start = 0;
  for (auto block : blocks_) {
    auto const own_first = std::exchange(start, start + block.n_columns);
    auto const first = std::max(own_first, columns.first);
    auto const last = std::min(start, columns.first + columns.count);
    if (first >= last) continue;
    block.first.data += static_cast<std::int64_t>(first - own_first) * block.step;
    block.n_columns = last - first;
    visit(block, first);
  }
}

void ChunkArrays::Read(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const {
  if (owner_ != nullptr) return ReadOnOwner(begin, end, columns, out);
  if (IsSparse()) return ReadSparse(begin, end, columns, out);
  ForEachBlock(columns, [&](ArrayBlock const& block, std::size_t column) {
    kConverters[static_cast<std::size_t>(block.first.type)](
        block, static_cast<std::int64_t>(begin), static_cast<std::int64_t>(end), missing_,
        static_cast<std::int64_t>(columns.count), out + (column - columns.first));
  });
  for (std::size_t index = 0; index < columns.count; ++index) {
    auto const column = columns.first + index;
    if (!recoding_.HasCategories(column)) continue;
    for (auto i = index; i < (end - begin) * columns.count; i += columns.count) {
      out[i] = recoding_(column, out[i]);
    }
  }
}

void ChunkArrays::ReadToHost(std::size_t begin, std::size_t end, ColumnRange columns,
                             float* out) const {
  if (owner_ == nullptr) return Read(begin, end, columns, out);
  StreamScope const scope{*owner_};
  Buffer<float> const gathered{*owner_, (end - begin) * columns.count};
  ReadOnOwner(begin, end, columns, gathered.Data());
  gathered.Download({out, gathered.Size()});
}

void ChunkArrays::ReadOnOwner(std::size_t begin, std::size_t end, ColumnRange columns,
                              float* out) const {
  predict::Table table{n_rows_, {}, recoding_.codes, missing_};
  ForEachBlock(columns, [&](ArrayBlock const& block, std::size_t first) {
    auto column = block.first;
    for (auto index = first; index < first + block.n_columns; ++index, column.data += block.step) {
      if (!recoding_.starts.empty()) {
        column.first_code = recoding_.starts[index];
        column.n_codes = recoding_.starts[index + 1] - column.first_code;
      }
      table.columns.push_back(column);
    }
  });
  predict::Gather(*owner_, table, begin, end, out);
}

void ChunkArrays::ReadSparse(std::size_t begin, std::size_t end, ColumnRange columns,
                             float* out) const {
  std::fill_n(out, (end - begin) * columns.count, kMissing);
  for (auto row = begin; row < end; ++row, out += columns.count) {
    auto i = PartitionPoint(indptr_[row], indptr_[row + 1],
                            [&](std::int64_t at) { return indices_[at] < columns.first; });
    for (; i < indptr_[row + 1] && indices_[i] < columns.first + columns.count; ++i) {
      if (values_[i] != missing_) out[indices_[i] - columns.first] = values_[i];
    }
  }
}

void ChunkArrays::ForEachPage(std::size_t first_row, std::size_t n_columns,
                              std::function<void(HostPage const&)> const& visit) const {
  constexpr std::size_t kPageSize = std::size_t{1} << 21;
  std::vector<std::uint64_t> offsets{0};
  std::vector<Entry> entries;
  auto const add = [&](std::uint32_t column, float value) {
    if (!IsNan(value) && (value != missing_ || !IsSparse())) entries.push_back({column, value});
  };
  auto const end_row = [&](std::size_t row) {
    offsets.push_back(entries.size());
    if (entries.size() + offsets.size() < kPageSize && row + 1 < n_rows_) return;
    visit({first_row + row + 2 - offsets.size(), offsets, entries.data()});
    offsets = {0};
    entries.clear();
  };
  for (std::size_t row = 0; IsSparse() && row < n_rows_; ++row) {
    for (auto i = indptr_[row]; i < indptr_[row + 1]; ++i) add(indices_[i], values_[i]);
    end_row(row);
  }
  // A dense chunk among sparse ones.
  auto const step = DivRoundUp(kPageSize, n_columns);
  for (std::size_t begin = 0; !IsSparse() && begin < n_rows_; begin += step) {
    auto const end = std::min(n_rows_, begin + step);
    std::vector<float> cells((end - begin) * n_columns);
    ReadToHost(begin, end, {0, n_columns}, cells.data());
    for (auto row = begin; row < end; ++row) {
      auto const* const values = &cells[(row - begin) * n_columns];
      for (std::uint32_t column = 0; column < n_columns; ++column) add(column, values[column]);
      end_row(row);
    }
  }
}

}  // namespace shardwood::api

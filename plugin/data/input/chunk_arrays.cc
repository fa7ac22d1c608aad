#include "data/input/chunk_arrays.h"

#include <algorithm>
#include <array>
#include <utility>

#include "data/input/sparse_rows.h"
#include "runtime/buffer.h"
#include "runtime/error.h"
#include "runtime/math.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

template <typename T>
std::span<T const> AsVector(ArrayBlock const& block, ValueType type) {
  if (block.first.type != type || block.n_columns != 1 ||
      (block.n_rows > 1 && block.first.stride != sizeof(T))) {
    Fail("A CSR matrix needs contiguous int64, int32 and float32 arrays.");
  }
  return {reinterpret_cast<T const*>(block.first.data), block.n_rows};
}

}  // namespace

ChunkArrays ChunkArrays::Dense(ExecutionContext& context, Table table, Device* owner) {
  ChunkArrays chunk;
  chunk.table_ = std::move(table);
  if (owner != nullptr) {
    chunk.reader_ = &context.On(*owner);
    WaitForTables(*chunk.reader_, std::array{&std::as_const(chunk.table_)});
  }
  return chunk;
}

ChunkArrays ChunkArrays::OnStream(Stream& stream, Table table) {
  ChunkArrays chunk;
  chunk.table_ = std::move(table);
  if (stream.IsGpu()) chunk.reader_ = &stream;
  return chunk;
}

ChunkArrays ChunkArrays::Csr(std::vector<ArrayBlock> const& arrays, float missing) {
  ChunkArrays chunk;
  chunk.table_.missing = missing;
  auto const indptr = chunk.indptr_ = AsVector<std::int64_t>(arrays.at(0), ValueType::kInt64);
  chunk.indices_ = AsVector<std::int32_t>(arrays.at(1), ValueType::kInt32);
  chunk.values_ = AsVector<float>(arrays.at(2), ValueType::kFloat32);
  if (indptr.empty() || indptr.front() < 0 || !std::ranges::is_sorted(indptr) ||
      std::cmp_greater(indptr.back(), std::min(chunk.indices_.size(), chunk.values_.size()))) {
    Fail("The CSR matrix's indptr does not fit its values.");
  }
  return chunk;
}

void ChunkArrays::CheckColumns(std::size_t n_columns) const {
  if (!IsSparse()) {
    if (Columns() != n_columns) Fail("It has ", Columns(), " columns instead of ", n_columns, ".");
    return;
  }
  // The arrays are the user's and are read in place, so an unsorted row is refused, not sorted.
  ParallelFor(Rows(), 4096, [&](std::size_t row) {
    CheckSparseRow(row, indices_.subspan(indptr_[row], indptr_[row + 1] - indptr_[row]), n_columns,
                   std::identity{});
  });
}

Chunk ChunkArrays::AsChunk(std::size_t index, std::size_t first_row) const {
  return {index, first_row, Rows(), reader_, [this](auto... arguments) { Read(arguments...); }};
}

void ChunkArrays::Read(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const {
  if (reader_ != nullptr) return Gather(*reader_, table_, begin, end, columns, out);
  if (IsSparse()) return ReadSparse(begin, end, columns, out);
  ReadOnHost(table_, begin, end, columns, out);
}

void ChunkArrays::ReadToHost(std::size_t begin, std::size_t end, ColumnRange columns,
                             float* out) const {
  if (reader_ == nullptr) return Read(begin, end, columns, out);
  StreamScope const scope{*reader_};
  Buffer<float> const gathered{*reader_, (end - begin) * columns.count};
  Read(begin, end, columns, gathered.Data());
  gathered.Download({out, gathered.Size()});
}

void ChunkArrays::ReadSparse(std::size_t begin, std::size_t end, ColumnRange columns,
                             float* out) const {
  auto const column_at = [&](std::int64_t i) { return static_cast<std::size_t>(indices_[i]); };
  std::fill_n(out, (end - begin) * columns.count, kMissing);
  for (auto row = begin; row < end; ++row, out += columns.count) {
    auto i = PartitionPoint(indptr_[row], indptr_[row + 1],
                            [&](std::int64_t at) { return column_at(at) < columns.first; });
    for (; i < indptr_[row + 1] && column_at(i) < columns.first + columns.count; ++i) {
      out[column_at(i) - columns.first] = ToValue(values_[i], table_.missing);
    }
  }
}

void ChunkArrays::ForEachPage(std::size_t first_row, std::size_t n_columns,
                              std::function<void(HostPage const&)> const& visit) const {
  constexpr std::size_t kPageSize = std::size_t{1} << 21;  // Entries and rows together.
  auto const n_rows = Rows();
  std::vector<std::uint64_t> offsets{0};
  std::vector<Entry> entries;
  auto const add = [&](std::uint32_t column, float value) {
    if (!IsNan(value)) entries.push_back({column, value});
  };
  auto const end_row = [&](std::size_t row) {
    offsets.push_back(entries.size());
    if (entries.size() + offsets.size() < kPageSize && row + 1 < n_rows) return;
    auto const page_rows = offsets.size() - 1;
    visit({first_row + row + 1 - page_rows, offsets, entries.data()});
    offsets = {0};
    entries.clear();
  };
  for (std::size_t row = 0; IsSparse() && row < n_rows; ++row) {
    for (auto i = indptr_[row]; i < indptr_[row + 1]; ++i) {
      add(indices_[i], ToValue(values_[i], table_.missing));
    }
    end_row(row);
  }
  // A dense chunk is read as pages if the other chunks make the matrix as a whole sparse.
  auto const step = DivRoundUp(kPageSize, n_columns);
  for (std::size_t begin = 0; !IsSparse() && begin < n_rows; begin += step) {
    auto const end = std::min(n_rows, begin + step);
    std::vector<float> cells((end - begin) * n_columns);
    ReadToHost(begin, end, {0, n_columns}, cells.data());
    for (auto row = begin; row < end; ++row) {
      auto const* const values = &cells[(row - begin) * n_columns];
      for (std::uint32_t column = 0; column < n_columns; ++column) add(column, values[column]);
      end_row(row);
    }
  }
}

}  // namespace shardwood

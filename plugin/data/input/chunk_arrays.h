// The arrays of one chunk of rows, dense or sparse, which are read in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/input/source.h"
#include "data/input/table.h"
#include "runtime/execution_context.h"

namespace shardwood {

class ChunkArrays {
 public:
  /// `owner` is the GPU that holds `table`, or null for host memory. A table on a GPU is read on
  /// `context.On(*owner)`, which this makes wait for the arrays' own CUDA streams.
  static ChunkArrays Dense(ExecutionContext& context, Table table, Device* owner);
  /// A table of our own, in memory that belongs to `stream`.
  static ChunkArrays OnStream(Stream& stream, Table table);
  /// The indptr, indices and values of a CSR matrix in host memory.
  static ChunkArrays Csr(std::vector<ArrayBlock> const& arrays, float missing);

  [[nodiscard]] std::size_t Rows() const { return IsSparse() ? indptr_.size() - 1 : table_.n_rows; }
  /// 0 for a CSR matrix, whose arrays do not tell.
  [[nodiscard]] std::size_t Columns() const { return table_.Columns(); }
  /// Throws unless dense arrays have this many columns, or each sparse row is valid with this many.
  void CheckColumns(std::size_t n_columns) const;
  /// A chunk that reads these arrays. It must not outlive this object.
  [[nodiscard]] Chunk AsChunk(std::size_t index, std::size_t first_row) const;

  /// See `Chunk::read`.
  void Read(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;
  /// The same, but into host memory wherever the arrays lie. It waits for the result.
  void ReadToHost(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;
  /// Visits the rows as sparse pages, whose row numbers start at `first_row`.
  void ForEachPage(std::size_t first_row, std::size_t n_columns,
                   std::function<void(HostPage const&)> const& visit) const;

 private:
  ChunkArrays() = default;

  [[nodiscard]] bool IsSparse() const { return !indptr_.empty(); }
  void ReadSparse(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;

  Table table_;  ///< A CSR matrix uses only its `missing`.
  Stream* reader_ = nullptr;
  std::span<std::int64_t const> indptr_;
  std::span<std::int32_t const> indices_;
  std::span<float const> values_;
};

}  // namespace shardwood

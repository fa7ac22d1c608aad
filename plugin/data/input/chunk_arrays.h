// Reads the caller's arrays in place: a chunk of a ShardedDMatrix, or rows to predict.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/input/array_block.h"
#include "data/input/recoding.h"
#include "data/input/source.h"

namespace shardwood::api {

class ChunkArrays {
 public:
  /// Matrices and columns side by side, on `owner` or else in host memory. Makes the owner wait for
  /// their streams.
  static ChunkArrays Dense(std::vector<ArrayBlock> blocks, Stream* owner, float missing,
                           Recoding recoding);
  /// The indptr, indices and values of a CSR matrix in host memory.
  static ChunkArrays Csr(std::vector<ArrayBlock> const& arrays, float missing);

  [[nodiscard]] std::size_t Rows() const { return n_rows_; }
  /// Of dense arrays.
  [[nodiscard]] std::size_t Columns() const;
  /// Throws unless the arrays make up this many columns.
  void CheckColumns(std::size_t n_columns) const;
  [[nodiscard]] Stream* Owner() const { return owner_; }

  /// As `Chunk::read`.
  void Read(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;
  /// The same, into host memory wherever the arrays lie. Waits for them.
  void ReadToHost(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;
  void ForEachPage(std::size_t first_row, std::size_t n_columns,
                   std::function<void(HostPage const&)> const& visit) const;

 private:
  explicit ChunkArrays(float missing) : missing_{missing} {}

  [[nodiscard]] bool IsSparse() const { return !indptr_.empty(); }
  void ReadOnOwner(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;
  void ReadSparse(std::size_t begin, std::size_t end, ColumnRange columns, float* out) const;
  /// Calls `visit(block, column)` for the parts of the blocks that make up `columns`.
  template <typename Visit>
  void ForEachBlock(ColumnRange columns, Visit const& visit) const;

  float missing_;
  Recoding recoding_;
  std::size_t n_rows_ = 0;
  Stream* owner_ = nullptr;
  std::vector<ArrayBlock> blocks_;
  std::span<std::int64_t const> indptr_;
  std::span<std::uint32_t const> indices_;
  std::span<float const> values_;
};

}  // namespace shardwood::api

// Brings a source's rows to their devices, a piece at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "data/raw.h"

namespace shardwood {

/// Dense rows of one chunk and one shard, on a device that is current.
struct Piece {
  Chunk const& chunk;
  std::size_t chunk_row;  ///< Of the first row, within the chunk.
  int rank;
  Stream& stream;
  std::size_t rank_row;  ///< Of the first row, among the rank's.
  RawView rows;
};

/// Visits `columns` of all rows, in order and on the calling thread. Host rows are converted while
/// those before them are copied. The values stay in `target`, with `columns.count` in each row,
/// unless that is null.
void Feed(Layout const& layout, RowSource const& source, ColumnRange columns,
          Column<float> const* target, std::function<void(Piece const&)> const& visit);

/// Checks that each pass over a source sees the values that the first has seen.
class PassChecksum {
 public:
  explicit PassChecksum(std::size_t n_columns) : n_columns_{n_columns} {}

  /// The piece's columns start at `first_column`.
  void Add(Piece const& piece, std::size_t first_column);
  /// Call it once all columns have been added. Throws if they differ from the first pass's.
  void EndPass();

 private:
  using Checksums = std::map<std::size_t, std::vector<std::int64_t>>;  ///< [chunk][column]

  std::size_t n_columns_;
  Checksums first_;
  Checksums current_;
};

/// Throws the error for a source whose chunk has changed in `what`.
[[noreturn]] void FailAsChanged(std::size_t chunk, std::string const& what);

}  // namespace shardwood

// Notices a user's iterator that gives other values in a later pass than in the first. The cuts
// would then not fit the values that are binned with them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "data/input/pieces.h"

namespace shardwood {

/// Keeps a checksum for each column of each chunk.
class PassChecksum {
 public:
  explicit PassChecksum(std::size_t n_columns) : n_columns_{n_columns} {}

  /// The piece's columns start at `first_column`. Waits for the piece's stream.
  void Add(Piece const& piece, std::size_t first_column);
  /// Call it once all columns have been added. Throws if they differ from the first pass's.
  void EndPass();

 private:
  using Checksums = std::map<std::size_t, std::vector<std::int64_t>>;  ///< [chunk][column]

  std::size_t n_columns_;
  Checksums first_;
  Checksums current_;
};

/// Throws the error for a chunk that has changed. `what` completes the words "chunk 3 has".
[[noreturn]] void FailAsChanged(std::size_t chunk, std::string const& what);

}  // namespace shardwood

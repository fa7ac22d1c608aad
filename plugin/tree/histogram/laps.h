// The order in which a GPU block goes through its piece of a node's row list.
//
// A list has its rows roughly in the order in which they lie in memory, and neighbouring rows
// belong to different nodes. A GPU fetches its memory 64 bytes at a time, so a block that reads one
// row also brings other blocks' rows into the cache. They find them there only if they come soon.
//
// So each list is cut into the same number of laps, and a piece is not a range of the list but that
// share of every lap. All blocks then move through memory together, from the first row to the last.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/portable.h"

namespace shardwood {

class Laps {
 public:
  /// The piece that stands for the range [begin, end) of a list of `size` rows. Pieces whose ranges
  /// cover the list have each of its places once. `n_laps` must be at least `Fewest(end - begin)`.
  SHARDWOOD_HD Laps(std::uint32_t size, std::uint32_t begin, std::uint32_t end,
                    std::uint32_t n_laps)
      : start_{begin / n_laps}, last_lap_{n_laps - 1} {
    auto const share = end / n_laps - start_;
    // The rows that fill no lap go to the last piece, whose share of the last lap they follow.
    count_ = share * n_laps + (end == size ? size % n_laps : 0);
    gap_ = size / n_laps - share;
    inverse_ = share == 0 ? 0 : UINT32_MAX / share;
    if (share == 0) start_ += gap_ * last_lap_;
  }

  /// With fewer laps, `operator[]` would be inexact for a piece of this many rows.
  static std::uint32_t Fewest(std::uint64_t n_rows) {
    return static_cast<std::uint32_t>((n_rows * n_rows >> 30) + 1);
  }

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Count() const { return count_; }

  /// The place in the list of the piece's row `i`.
  SHARDWOOD_HD std::uint32_t operator[](std::uint32_t i) const {
    // This is i / share, with no division.
    auto const lap = static_cast<std::uint32_t>(std::uint64_t{i + 1} * inverse_ >> 32);
    return start_ + i + std::min(lap, last_lap_) * gap_;
  }

 private:
  std::uint32_t start_;
  std::uint32_t last_lap_;
  std::uint32_t count_;
  std::uint32_t gap_;  ///< The rows of other pieces between two of this one's shares.
  std::uint32_t inverse_;
};

}  // namespace shardwood

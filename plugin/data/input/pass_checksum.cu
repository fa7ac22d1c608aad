#include <algorithm>
#include <string>
#include <utility>

#include "data/input/pass_checksum.h"
#include "runtime/error.h"
#include "runtime/for_each.h"
#include "runtime/random.h"

namespace shardwood {
namespace {

/// Takes one column of a tile of rows, and adds up a hash of each value with its row in the chunk.
/// Being a sum, the result does not depend on how the chunk is cut into pieces.
struct Checksum {
  static constexpr std::size_t kTileRows = 128;
  RawView rows;
  std::size_t first_row;
  std::int64_t* sums;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const column = static_cast<std::uint32_t>(item % rows.n_columns);
    auto const first = item / rows.n_columns * kTileRows;
    std::uint64_t sum = 0;
    for (auto row = first; row < std::min(rows.n_rows, first + kTileRows); ++row) {
      auto const value = rows.At(row, column);
      if (!IsNan(value)) sum += RandomKey{}.With(first_row + row).With(OrderedBits(value)).Bits();
    }
    AtomicAdd(sums + column, static_cast<std::int64_t>(sum));
  }
};

}  // namespace

void PassChecksum::Add(Piece const& piece, std::size_t first_column) {
  auto const sums = Buffer<std::int64_t>::Zeros(piece.stream, piece.rows.n_columns);
  ForEach(piece.stream, DivRoundUp(piece.rows.n_rows, Checksum::kTileRows) * piece.rows.n_columns,
          Checksum{piece.rows, piece.chunk_row, sums.Data()}, 256);
  auto* total =
      current_.try_emplace(piece.chunk.index, n_columns_).first->second.data() + first_column;
  for (auto const sum : sums.ToHost()) {
    *total = Combine(Op::kSum, *total, sum);
    ++total;
  }
}

void PassChecksum::EndPass() {
  auto const seen = std::exchange(current_, {});
  if (first_.empty()) first_ = seen;
  for (auto const& [chunk, sums] : seen) {
    auto const differs = std::mismatch(sums.begin(), sums.end(), first_.at(chunk).begin()).first;
    if (differs == sums.end()) continue;
    FailAsChanged(chunk, "other values in column " + std::to_string(differs - sums.begin()));
  }
}

void FailAsChanged(std::size_t chunk, std::string const& what) {
  Fail("The iterator has changed between two passes: chunk ", chunk, " has ", what,
       ". After each reset(), it must give the same chunks in the same order.");
}

}  // namespace shardwood

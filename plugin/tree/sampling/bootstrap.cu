#include <algorithm>
#include <bit>
#include <vector>

#include "collective/communicator.h"
#include "data/sketch/weight_units.h"
#include "runtime/algorithms.h"
#include "runtime/for_each.h"
#include "runtime/stats.h"
#include "tree/sampling/binomial.h"
#include "tree/sampling/bootstrap.h"

namespace shardwood {
namespace {

/// The key of the node that covers 2^level rows from `first_row` on.
SHARDWOOD_HD RandomKey NodeKey(RandomKey key, int level, std::size_t first_row) {
  return key.With(level).With(first_row);
}

/// A node that lies inside one shard, while its parent does not. The host divides the draws down to
/// the pieces, and the devices from there down to the rows.
struct Piece {
  std::size_t first_row;
  std::size_t size;
  std::size_t offset;  ///< Among its rank's rows.
  std::int64_t rank;   ///< -1 if another worker has it.
  std::int64_t draws;
};

/// The pieces of all workers, in row order.
std::vector<Piece> PiecesOf(Communicator& comm, Layout const& layout) {
  std::vector<Piece> own;
  for (auto const& shard : layout.Shards()) {
    auto const end = shard.global_begin + shard.Size();
    for (auto row = shard.global_begin; row < end; row += own.back().size) {
      // The largest power of two that divides `row`. Bit 62 gives an answer for row 0.
      auto const aligned = std::size_t{1} << std::countr_zero(row | std::size_t{1} << 62);
      own.push_back({row, std::min(aligned, std::bit_floor(end - row)),
                     shard.offset + row - shard.global_begin, shard.rank, 0});
    }
  }
  std::vector<Piece> pieces;
  int worker = 0;
  for (auto const& theirs : comm.AllGather(std::move(own))) {
    bool const is_own = worker++ == comm.Rank();
    for (auto const& piece : theirs) pieces.emplace_back(piece).rank = is_own ? piece.rank : -1;
  }
  std::sort(pieces.begin(), pieces.end(),
            [](Piece const& a, Piece const& b) { return a.first_row < b.first_row; });
  return pieces;
}

/// Divides the `draws` of one node among the pieces under it. `sums` has the total weight before
/// each piece, and then that after the last.
void SplitAbovePieces(RandomKey key, int level, std::span<Piece> pieces, std::int64_t const* sums,
                      std::int64_t draws) {
  if (draws == 0) return;
  if (pieces.size() == 1) {
    pieces[0].draws = draws;
    return;
  }
  auto const first_row = pieces[0].first_row;
  auto const n_left = PartitionPoint(std::size_t{0}, pieces.size(), [&](std::size_t i) {
    return pieces[i].first_row < first_row + (std::size_t{1} << (level - 1));
  });
  auto const left = Binomial(NodeKey(key, level, first_row), draws, UnitsBetween(sums, 0, n_left),
                             UnitsBetween(sums, 0, pieces.size()));
  AddStat(Stat::kBootstrapDraws);
  SplitAbovePieces(key, level - 1, pieces.first(n_left), sums, left);
  SplitAbovePieces(key, level - 1, pieces.subspan(n_left), sums + n_left, draws - left);
}

/// Divides the draws of each node at one level of a shard between its halves. A node's count is
/// kept at its first row, so the left half overwrites it. Returns how many binomial draws it made.
struct SplitLevel {
  RandomKey key;
  int level;
  std::size_t first_row;
  std::size_t offset;
  std::int64_t const* sums;
  std::int64_t* counts;

  SHARDWOOD_HD Totals<1> operator()(std::size_t node) const {
    auto const at = offset + (node << level);
    auto const half = std::size_t{1} << (level - 1);
    auto const draws = counts[at];
    if (draws == 0) return {0};
    counts[at] = Binomial(NodeKey(key, level, first_row + (node << level)), draws,
                          UnitsBetween(sums, at, at + half), UnitsBetween(sums, at, at + 2 * half));
    counts[at + half] = draws - counts[at];
    return {1};
  }
};

}  // namespace

void DrawBootstrap(Communicator& comm, std::int64_t n_draws, Column<float> const& weights,
                   RandomKey key, Column<float>* factors) {
  auto const& layout = *factors->Rows();
  auto& group = layout.Devices();
  WeightUnits const units{comm, weights};
  auto pieces = PiecesOf(comm, layout);

  // Add up the weights of each piece, and divide the draws among the pieces.
  std::vector<Buffer<std::int64_t>> row_sums(group.Size());
  auto piece_sums = group.Reduce(
      comm, Op::kSum, pieces.size() + 1, [&](int rank, Stream& stream, std::int64_t* out) {
        auto const n_rows = layout.RowsOn(rank);
        row_sums[rank] = {stream, weights ? n_rows + 1 : 0};
        auto* const sums = row_sums[rank].Data();
        auto const* const own = weights.On(rank);
        ForEach(stream, row_sums[rank].Size(), [=] SHARDWOOD_HD(std::size_t row) {
          sums[row] = row < n_rows ? units(own[row]) : 0;
        });
        ExclusiveSum(stream, row_sums[rank].Span());
        Buffer<Piece> const listed{stream, pieces};
        auto const* const all = listed.Data();
        ForEach(stream, pieces.size(), [=] SHARDWOOD_HD(std::size_t i) {
          if (all[i].rank == rank)
            out[i] = UnitsBetween(sums, all[i].offset, all[i].offset + all[i].size);
        });
      });
  ExclusiveSum(group.GetContext().On(Device::Cpu()), piece_sums);
  SplitAbovePieces(key, std::bit_width(layout.TotalRows() - 1), pieces, piece_sums.data(), n_draws);

  // Divide each piece's draws level by level, and turn the rows' counts into factors.
  auto const mean_weight = static_cast<double>(piece_sums.back()) / units.PerWeight() /
                           static_cast<double>(layout.TotalRows());
  auto const n_binomials =
      group.Reduce(comm, Op::kSum, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        auto const row_counts = Buffer<std::int64_t>::Zeros(stream, layout.RowsOn(rank));
        auto* const counts = row_counts.Data();
        Buffer<Piece> const listed{stream, pieces};
        auto const* const all = listed.Data();
        ForEach(stream, pieces.size(), [=] SHARDWOOD_HD(std::size_t i) {
          if (all[i].rank == rank) counts[all[i].offset] = all[i].draws;
        });
        for (auto const& shard : layout.ShardsOn(rank)) {
          for (int level = static_cast<int>(std::bit_width(shard.Size())) - 1; level > 0; --level) {
            auto const first = RoundUp(shard.global_begin, std::size_t{1} << level);
            Accumulate<Op::kSum, 1>(
                stream, (shard.global_begin + shard.Size() - first) >> level,
                SplitLevel{key, level, first, shard.offset + first - shard.global_begin,
                           row_sums[rank].Data(), counts},
                out, 1024);
          }
        }
        auto const* const own = weights.On(rank);
        auto* const result = factors->On(rank);
        ForEach(stream, row_counts.Size(), [=] SHARDWOOD_HD(std::size_t row) {
          auto const scale = own != nullptr && counts[row] > 0 ? mean_weight / own[row] : 1;
          result[row] = static_cast<float>(static_cast<double>(counts[row]) * scale);
        });
      });
  AddStat(Stat::kBootstrapDraws, n_binomials[0]);
}

}  // namespace shardwood

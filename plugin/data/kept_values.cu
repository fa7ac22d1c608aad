#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "data/input/chunk_arrays.h"
#include "data/kept_values.h"
#include "data/layout/memory_model.h"
#include "runtime/error.h"
#include "runtime/for_each.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

/// Says of a dense cell, or of a sparse entry, whether it has a value and whether that is infinite.
struct ClassifyValue {
  RawView rows;

  SHARDWOOD_HD Totals<2> operator()(std::size_t i) const {
    auto const value = rows.offsets != nullptr ? rows.entries[i].value : rows.dense[i];
    return {IsNan(value) ? 0 : 1, value == kInfinity || value == -kInfinity ? 1 : 0};
  }
};

/// Copies a cell of row `from_rows[i]` to row `to_rows[i]`. A null list stands for 0, 1, 2, ...
struct CopyCell {
  float const* from;
  std::uint64_t const* from_rows;
  float* to;
  std::uint64_t const* to_rows;
  std::size_t n_columns;

  SHARDWOOD_HD void operator()(std::size_t cell) const {
    auto const i = cell / n_columns;
    auto const column = cell - i * n_columns;
    to[(to_rows != nullptr ? to_rows[i] : i) * n_columns + column] =
        from[(from_rows != nullptr ? from_rows[i] : i) * n_columns + column];
  }
};

/// The rows that one rank sends to another: their places among the rows of each.
struct RowMoves {
  std::vector<std::uint64_t> from;
  std::vector<std::uint64_t> to;
};

/// Packs the rows on their own device, copies them over, and puts each in its place.
void SendRows(RowMoves const& moves, RawMatrix const& all, int from_rank, Column<float>* out,
              int to_rank) {
  auto& source = all.Rows()->Devices().At(from_rank);
  auto& target = out->Rows()->Devices().At(to_rank);
  auto const n_columns = all.Columns();
  auto const n_cells = moves.from.size() * n_columns;

  StreamScope const packing{source};
  Buffer<std::uint64_t> const from_rows{source, moves.from};
  Buffer<float> const packed{source, n_cells};
  ForEach(source, n_cells,
          CopyCell{all.On(from_rank).dense, from_rows.Data(), packed.Data(), nullptr, n_columns});

  StreamScope const placing{target};
  Buffer<std::uint64_t> const to_rows{target, moves.to};
  Buffer<float> const arrived{target, n_cells};
  target.WaitFor(source);
  CopyBetween(target, arrived.Address(), source, packed.Address(), n_cells * sizeof(float));
  source.WaitFor(target);  // Otherwise it could free `packed` during the copy.
  ForEach(target, n_cells,
          CopyCell{arrived.Data(), nullptr, out->On(to_rank), to_rows.Data(), n_columns});
}

ChunkArrays DenseShard(RawMatrix const& values, Shard const& shard, Recoding const& recoding) {
  auto& stream = values.Rows()->Devices().At(shard.rank);
  StreamScope const scope{stream};
  auto const n_columns = values.Columns();
  auto const* const cells = values.On(shard.rank).dense + shard.offset * n_columns;
  return ChunkArrays::OnStream(
      stream, {"The matrix", {DenseBlock(cells, shard.Size(), n_columns)}, kMissing, recoding});
}

void ForEachSparsePage(RawMatrix const& values, Shard const& shard, Recoding const& recoding,
                       std::function<void(HostPage const&)> const& visit) {
  constexpr std::size_t kPageSize = std::size_t{1} << 21;  // Entries and rows together.
  auto const& starts = *values.Sparse().RowStarts();
  auto& stream = values.Rows()->Devices().At(shard.rank);
  // The rank's entries of its earlier shards lie before those of this one.
  std::size_t first_entry = 0;
  for (auto const& earlier : values.Rows()->ShardsOn(shard.rank)) {
    if (earlier.end <= shard.begin) first_entry += starts[earlier.end] - starts[earlier.begin];
  }
  std::vector<std::uint64_t> offsets;
  std::vector<Entry> entries;
  for (auto begin = shard.begin, end = begin; begin < shard.end; begin = end) {
    for (offsets = {0}; end < shard.end && offsets.back() + offsets.size() < kPageSize;) {
      offsets.push_back(starts[++end] - starts[begin]);
    }
    entries.resize(offsets.back());
    {
      StreamScope const scope{stream};
      stream.Download(entries.data(), values.Sparse().Items(shard.rank) + first_entry,
                      entries.size() * sizeof(Entry));
    }
    first_entry += entries.size();
    for (auto& entry : entries) entry.value = recoding(entry.column, entry.value);
    visit({begin, offsets, entries.data()});
  }
}

void FailAtInfinity(HostPage const& page) {
  for (std::size_t row = 0; row < page.Rows(); ++row) {
    for (auto const& entry : page.Row(row)) {
      if (!std::isinf(entry.value)) continue;
      Fail("Column ", entry.column, " holds ", entry.value, " in row ", page.first_row + row, ". ",
           kInfinityRemedy);
    }
  }
}

}  // namespace

std::size_t CountFiniteValues(RawMatrix const& values) {
  auto const& layout = *values.Rows();
  auto const counts = layout.Devices().Reduce(
      Communicator::Local(), Op::kSum, 2, [&](int rank, Stream& stream, std::int64_t* out) {
        auto const n_items =
            values.Sparse() ? values.Sparse().SizeOn(rank) : layout.RowsOn(rank) * values.Columns();
        Accumulate<Op::kSum, 2>(stream, n_items, ClassifyValue{values.On(rank)}, out);
      });
  if (counts[1] > 0) ForEachPageOf(values, {}, FailAtInfinity);
  return counts[0];
}

void ForEachPageOf(RawMatrix const& values, Recoding const& recoding,
                   std::function<void(HostPage const&)> const& visit) {
  for (auto const& shard : values.Rows()->Shards()) {
    if (values.Sparse()) {
      ForEachSparsePage(values, shard, recoding, visit);
    } else {
      DenseShard(values, shard, recoding).ForEachPage(shard.begin, values.Columns(), visit);
    }
  }
}

void ForEachChunkOf(RawMatrix const& values, Recoding const& recoding,
                    std::function<void(Chunk const&)> const& visit) {
  for (auto const& shard : values.Rows()->Shards()) {
    // The user gave no such chunks, so they all count as the first.
    visit(DenseShard(values, shard, recoding).AsChunk(0, shard.begin));
  }
}

RawMatrix GatherRows(RawMatrix const& all, std::span<std::uint64_t const> rows,
                     LayoutPtr const& layout) {
  NvtxRange const range{"gather rows"};
  auto const& shards = all.Rows()->Shards();
  auto const piece_rows = PieceRows(*layout, all.Columns());
  Column<float> out{layout, all.Columns()};
  for (auto const& target : layout->Shards()) {
    for (auto begin = target.begin; begin < target.end; begin += piece_rows) {
      std::vector<RowMoves> moves(all.Rows()->Devices().Size());
      for (auto i = begin; i < std::min(target.end, begin + piece_rows); ++i) {
        auto const& source = *std::ranges::upper_bound(shards, rows[i], {}, &Shard::end);
        moves[source.rank].from.push_back(source.offset + (rows[i] - source.begin));
        moves[source.rank].to.push_back(target.offset + (i - target.begin));
      }
      for (int rank = 0; rank < all.Rows()->Devices().Size(); ++rank) {
        if (!moves[rank].from.empty()) SendRows(moves[rank], all, rank, &out, target.rank);
      }
    }
  }
  return RawMatrix{std::move(out)};
}

}  // namespace shardwood

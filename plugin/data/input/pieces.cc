#include "data/input/pieces.h"

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <utility>
#include <vector>

#include "data/layout/memory_model.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

/// Copies pieces of chunks, wherever those lie, to the device of one stream.
class PieceCopier {
 public:
  PieceCopier(Stream& stream, ColumnRange columns, std::size_t piece_rows)
      : stream_{stream}, columns_{columns}, piece_cells_{piece_rows * columns.count} {}
  PieceCopier(PieceCopier const&) = delete;
  PieceCopier& operator=(PieceCopier const&) = delete;

  ~PieceCopier() {
    try {
      if (staging_[0]) stream_.Synchronize();
    } catch (std::exception const&) {
      // A copy may still be queued. Leak the blocks, so that nobody else writes to its source.
      new std::array{staging_};
    }
  }

  /// Room for one piece. The stream must be current.
  float* Scratch() {
    scratch_.Reserve(stream_, piece_cells_);
    return scratch_.Data();
  }

  /// Queues putting rows [begin, end) of `chunk` in `out`. The stream must be current.
  void Copy(Chunk const& chunk, std::size_t begin, std::size_t end, float* out) {
    auto const bytes = (end - begin) * columns_.count * sizeof(float);
    if (chunk.reader == &stream_) return chunk.read(begin, end, columns_, out);
    if (chunk.reader != nullptr) return CopyFromGpu(chunk, begin, end, out);
    if (!stream_.IsGpu()) return Convert(chunk, begin, end, out);
    // From the host to a GPU, through two pinned blocks in turn: the CPU fills one while the
    // previous piece is still being copied out of the other.
    if (!staging_[0]) staging_[0] = stream_.AllocateStaging(piece_cells_ * sizeof(float));
    Convert(chunk, begin, end, reinterpret_cast<float*>(staging_[0].get()));
    stream_.Synchronize();  // The other block is free from here on.
    if (!staging_[1]) staging_[1] = stream_.AllocateStaging(piece_cells_ * sizeof(float));
    stream_.CopyFrom(stream_, out, staging_[0].get(), bytes);
    std::swap(staging_[0], staging_[1]);
  }

 private:
  /// Reads rows of a chunk in host memory, with several threads.
  void Convert(Chunk const& chunk, std::size_t begin, std::size_t end, float* out) const {
    auto const grain = std::max<std::size_t>(32, (std::size_t{1} << 15) / columns_.count);
    ParallelRanges(end - begin, grain, [&](std::size_t first, std::size_t last) {
      chunk.read(begin + first, begin + last, columns_, out + first * columns_.count);
    });
  }

  /// Reads rows on the chunk's own stream, and copies the result over to this one.
  void CopyFromGpu(Chunk const& chunk, std::size_t begin, std::size_t end, float* out) {
    auto& reader = *chunk.reader;
    StreamScope const scope{reader};
    Buffer<float> const gathered{reader, (end - begin) * columns_.count};
    chunk.read(begin, end, columns_, gathered.Data());
    if (!stream_.IsGpu()) return gathered.Download({out, gathered.Size()});
    stream_.WaitFor(reader);
    stream_.CopyFrom(reader, out, gathered.Data(), gathered.Span().size_bytes());
    reader.WaitFor(stream_);  // Otherwise it could free `gathered` during the copy.
  }

  Stream& stream_;
  ColumnRange columns_;
  std::size_t piece_cells_;
  Buffer<float> scratch_;
  std::array<StagingMemory, 2> staging_;
};

/// Rows [begin, end) of a chunk, which all belong to `shard`.
struct PieceRange {
  std::size_t turn;  ///< How many of the chunk's pieces go to the same device before this one.
  Shard const* shard;
  std::size_t begin;
  std::size_t end;
};

/// Cuts a chunk into pieces, in an order in which the devices take turns. Each GPU's link then
/// carries a piece while the CPU converts those of the others.
std::vector<PieceRange> CutIntoPieces(Layout const& layout, Chunk const& chunk,
                                      std::size_t piece_rows) {
  std::vector<PieceRange> pieces;
  std::vector<std::size_t> turns(layout.Devices().Size());
  for (std::size_t begin = 0; begin < chunk.n_rows; begin = pieces.back().end) {
    auto const& shard =
        *std::ranges::upper_bound(layout.Shards(), chunk.first_row + begin, {}, &Shard::end);
    auto const end = std::min({chunk.n_rows, begin + piece_rows, shard.end - chunk.first_row});
    pieces.push_back({turns[shard.rank]++, &shard, begin, end});
  }
  std::ranges::stable_sort(pieces, {}, &PieceRange::turn);
  return pieces;
}

/// `for_each_chunk` visits the chunks in row order.
template <typename ForEachChunk>
void VisitPieces(Layout const& layout, ForEachChunk const& for_each_chunk, ColumnRange columns,
                 Column<float> const* target, std::function<void(Piece const&)> const& visit) {
  auto const piece_rows = PieceRows(layout, columns.count);
  std::map<int, PieceCopier> copiers;
  auto const visit_pieces = [&](Chunk const& chunk) {
    for (auto const [turn, shard, begin, end] : CutIntoPieces(layout, chunk, piece_rows)) {
      auto const row = chunk.first_row + begin;
      auto& stream = layout.Devices().At(shard->rank);
      StreamScope const scope{stream};
      auto& copier = copiers.try_emplace(shard->rank, stream, columns, piece_rows).first->second;
      auto const rank_row = shard->offset + (row - shard->begin);
      auto* const out =
          target != nullptr ? target->On(shard->rank) + rank_row * columns.count : copier.Scratch();
      copier.Copy(chunk, begin, end, out);
      visit({chunk, begin, shard->rank, stream, rank_row, {end - begin, columns.count, out}});
    }
  };
  for_each_chunk([&](Chunk const& chunk) {
    // The user may free the chunk once we return or throw, so its reading must have ended by then.
    auto const await = [&] {
      if (chunk.reader != nullptr) chunk.reader->Synchronize();
    };
    try {
      visit_pieces(chunk);
    } catch (std::exception const&) {
      await();
      throw;
    }
    await();
  });
}

}  // namespace

void ForEachPiece(Layout const& layout, RowSource const& source, ColumnRange columns,
                  Column<float> const* target, std::function<void(Piece const&)> const& visit) {
  auto const for_each_chunk = [&](auto const& visit_chunk) { source.ForEachChunk(visit_chunk); };
  VisitPieces(layout, for_each_chunk, columns, target, [&](Piece const& piece) {
    visit(piece);
    source.ReportProgress(piece.rows.n_rows * columns.count);
  });
}

void ForEachPiece(Layout const& layout, Chunk const& chunk, ColumnRange columns,
                  std::function<void(Piece const&)> const& visit) {
  VisitPieces(
      layout, [&](auto const& visit_chunk) { visit_chunk(chunk); }, columns, nullptr, visit);
}

}  // namespace shardwood

#include "data/input/feed.h"

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "runtime/error.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

std::size_t PieceRows(Layout const& layout, std::size_t n_columns) {
  // Pinned blocks up to this size are kept from call to call.
  constexpr std::size_t kLargestPiece = std::size_t{16} << 20;
  auto const budget = CurrentLimits().gpu_bytes;
  auto const bytes = budget > 0 ? std::min(kLargestPiece, budget / 32) : kLargestPiece;
  return std::max<std::size_t>(1, std::min(bytes / sizeof(float) / n_columns, layout.Rows()));
}

/// Takes pieces of chunks to one device.
class Conveyor {
 public:
  Conveyor(Stream& stream, ColumnRange columns, std::size_t piece_rows)
      : stream_{stream}, columns_{columns}, piece_cells_{piece_rows * columns.count} {}
  Conveyor(Conveyor const&) = delete;
  Conveyor& operator=(Conveyor const&) = delete;

  ~Conveyor() {
    try {
      if (staging_[0]) stream_.Synchronize();
    } catch (std::exception const&) {
      new std::array{staging_};  // A copy may still be queued, so nobody else may get its source.
    }
  }

  /// The device must be current.
  float* Scratch() {
    scratch_.Reserve(stream_, piece_cells_);
    return scratch_.Data();
  }

  /// Queues putting rows [begin, end) of `chunk` in `out`, on the device, which must be current.
  void Carry(Chunk const& chunk, std::size_t begin, std::size_t end, float* out) {
    auto const bytes = (end - begin) * columns_.count * sizeof(float);
    if (chunk.owner == &stream_) return chunk.read(begin, end, columns_, out);
    if (chunk.owner != nullptr) return FromOwner(chunk, begin, end, out);
    if (!stream_.IsGpu()) return Convert(chunk, begin, end, out);
    if (!staging_[0]) staging_[0] = stream_.AllocateStaging(piece_cells_ * sizeof(float));
    Convert(chunk, begin, end, reinterpret_cast<float*>(staging_[0].get()));
    stream_.Synchronize();  // The other block is free from here on.
    if (!staging_[1]) staging_[1] = stream_.AllocateStaging(piece_cells_ * sizeof(float));
    stream_.CopyFrom(stream_, out, staging_[0].get(), bytes);
    std::swap(staging_[0], staging_[1]);
  }

 private:
  void Convert(Chunk const& chunk, std::size_t begin, std::size_t end, float* out) const {
    auto const grain = std::max<std::size_t>(32, (std::size_t{1} << 15) / columns_.count);
    ParallelRanges(end - begin, grain, [&](std::size_t first, std::size_t last) {
      chunk.read(begin + first, begin + last, columns_, out + first * columns_.count);
    });
  }

  void FromOwner(Chunk const& chunk, std::size_t begin, std::size_t end, float* out) {
    auto& owner = *chunk.owner;
    StreamScope const scope{owner};
    Buffer<float> const gathered{owner, (end - begin) * columns_.count};
    chunk.read(begin, end, columns_, gathered.Data());
    if (!stream_.IsGpu()) return gathered.Download({out, gathered.Size()});
    stream_.WaitFor(owner);
    stream_.CopyFrom(owner, out, gathered.Data(), gathered.Span().size_bytes());
    owner.WaitFor(stream_);  // Before it frees what is being copied.
  }

  Stream& stream_;
  ColumnRange columns_;
  std::size_t piece_cells_;
  Buffer<float> scratch_;
  std::array<StagingMemory, 2> staging_;
};

}  // namespace

void Feed(Layout const& layout, RowSource const& source, ColumnRange columns,
          Column<float> const* target, std::function<void(Piece const&)> const& visit) {
  auto const piece_rows = PieceRows(layout, columns.count);
  std::map<int, Conveyor> conveyors;
  auto shard = layout.Shards().begin();
  auto const assignment = [&](Chunk const& chunk) {
    for (std::size_t begin = 0, end = 0; begin < chunk.n_rows; begin = end) {
      auto const row = chunk.first_row + begin;
      while (shard->end <= row) ++shard;
      end = std::min({chunk.n_rows, begin + piece_rows, shard->end - chunk.first_row});
      auto& stream = layout.Devices().At(shard->rank);
      StreamScope const scope{stream};
      auto& conveyor =
          conveyors.try_emplace(shard->rank, stream, columns, piece_rows).first->second;
      auto const rank_row = shard->offset + (row - shard->begin);
      auto* const out = target != nullptr ? target->On(shard->rank) + rank_row * columns.count
                                          : conveyor.Scratch();
      conveyor.Carry(chunk, begin, end, out);
      visit({chunk, begin, shard->rank, stream, rank_row, {end - begin, columns.count, out}});
      source.Advance((end - begin) * columns.count);
    }
  };
  source.ForEachChunk([&](Chunk const& chunk) {
    // The chunk may be freed on return.
    auto const await = [&] {
      if (chunk.owner != nullptr) chunk.owner->Synchronize();
    };
    try {
      assignment(chunk);
    } catch (std::exception const&) {
      await();
      throw;
    }
    await();
  });
}

void FailAsChanged(std::size_t chunk, std::string const& what) {
  Fail("The iterator has changed between two passes: chunk ", chunk, " has ", what,
       ". After each reset(), it must give the same chunks in the same order.");
}

}  // namespace shardwood

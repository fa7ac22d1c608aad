// Brings a source's rows to the devices of their shards, as dense pieces of bounded size.
#pragma once

#include <cstddef>
#include <functional>

#include "data/input/source.h"
#include "data/layout/column.h"
#include "data/raw.h"

namespace shardwood {

/// Dense rows that belong to one chunk and one shard, on that shard's device.
struct Piece {
  Chunk const& chunk;
  std::size_t chunk_row;  ///< The place of its first row within the chunk.
  int rank;
  Stream& stream;        ///< The rank's stream. It is current during the visit.
  std::size_t rank_row;  ///< The place of its first row among the rank's rows.
  RawView rows;
};

/// Visits `columns` of all rows on the calling thread, chunk by chunk. Within a chunk the devices
/// take turns, and each gets its rows in order. While pieces are being copied to the GPUs, the CPU
/// converts the next.
///
/// With a `target`, the values are stored there, `columns.count` to a row. Without one, the rank's
/// next piece overwrites them.
void ForEachPiece(Layout const& layout, RowSource const& source, ColumnRange columns,
                  Column<float> const* target, std::function<void(Piece const&)> const& visit);
/// The same, without a target, for one chunk that has all the rows.
void ForEachPiece(Layout const& layout, Chunk const& chunk, ColumnRange columns,
                  std::function<void(Piece const&)> const& visit);

}  // namespace shardwood

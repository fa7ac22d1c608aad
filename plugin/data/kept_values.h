// What a ShardedDMatrix with `keep_values` does with its copy of the values: checks it, reads it
// as a source, and slices it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "data/input/recoding.h"
#include "data/input/source.h"
#include "data/raw.h"

namespace shardwood {

/// Returns how many values are not missing. Throws if one is infinite.
std::size_t CountFiniteValues(RawMatrix const& values);

/// As `RowSource::ForEachPage`, with the category codes of `recoding`.
void ForEachPageOf(RawMatrix const& values, Recoding const& recoding,
                   std::function<void(HostPage const&)> const& visit);

/// As `RowSource::ForEachChunk`, for dense values. Each shard is a chunk, and is read in place.
void ForEachChunkOf(RawMatrix const& values, Recoding const& recoding,
                    std::function<void(Chunk const&)> const& visit);

/// Makes a dense matrix on `layout`, whose row i is row `rows[i]` of `all`, which is dense too. The
/// rows go from device to device.
RawMatrix GatherRows(RawMatrix const& all, std::span<std::uint64_t const> rows,
                     LayoutPtr const& layout);

}  // namespace shardwood

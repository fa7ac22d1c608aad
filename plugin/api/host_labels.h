// Fills the vector in which XGBoost keeps a ShardedDMatrix's labels.
#pragma once

#include <cstddef>
#include <vector>

#include "data/input/chunk_arrays.h"

namespace shardwood::api {

/// Reserves room for `size` values, and asks Linux to back it with huge pages. Without them, most
/// of the time for storing labels goes to page faults. Room that is never used takes no memory.
void ReserveHugePages(std::vector<float>* values, std::size_t size);

/// Copies [row][label] values to host memory. Throws unless all are finite.
std::vector<float> ReadLabels(ChunkArrays const& arrays);

}  // namespace shardwood::api

// Fills the vector in which XGBoost keeps a ShardedDMatrix's labels.
#pragma once

#include <cstddef>
#include <vector>

#include "data/input/chunk_arrays.h"

namespace shardwood::api {

/// Most of the time that storing labels takes goes to faults on small pages. Room that is never
/// used takes no memory.
void ReserveHugePages(std::vector<float>* values, std::size_t size);

/// Copies [row][label] values to the host. Throws unless all are finite.
std::vector<float> ReadLabels(ChunkArrays const& arrays);

}  // namespace shardwood::api

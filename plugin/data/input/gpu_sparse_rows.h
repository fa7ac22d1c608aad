// Reads sparse rows that another library holds in a GPU's memory, without a copy on the host.
#pragma once

#include <functional>

#include "data/input/source.h"
#include "data/raw.h"

namespace shardwood {

/// Visits `rows` as one chunk, after the work on that GPU's default streams.
void VisitSparseRowsOnGpu(int ordinal, RawView const& rows,
                          std::function<void(Chunk const&)> const& visit);

}  // namespace shardwood

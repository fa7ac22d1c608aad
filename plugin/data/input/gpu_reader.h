// The stream that reads what another library holds in a GPU's memory.
#pragma once

#include <functional>

#include "runtime/stream.h"

namespace shardwood {

/// Calls `work` with a current stream of that GPU, which waits for the GPU's default streams.
void WithGpuReader(int ordinal, std::function<void(Stream&)> const& work);

}  // namespace shardwood

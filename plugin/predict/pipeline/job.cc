#include "predict/pipeline/job.h"

#include <algorithm>
#include <cstdint>

#include "runtime/stats.h"

namespace shardwood::predict {

std::size_t MostChunkRows(Job const& job, std::size_t chunk_bytes) {
  // The limit on a chunk's work, in CPU time. A GPU does that much in about a second, so no wait
  // for a chunk comes near the timeout.
  constexpr double kChunkNanoseconds = 1e12;
  auto const by_work = static_cast<std::size_t>(kChunkNanoseconds / (job.nanoseconds_per_row + 1));
  return std::max<std::size_t>(1, std::min(chunk_bytes / (job.width * sizeof(float) + 1), by_work));
}

void CountRows(Stream const& stream, std::size_t n_rows) {
  AddStat(Stat::kRowsPredicted, static_cast<std::int64_t>(n_rows));
  if (stream.IsGpu()) AddStat(Stat::kGpuRowsPredicted, static_cast<std::int64_t>(n_rows));
}

}  // namespace shardwood::predict

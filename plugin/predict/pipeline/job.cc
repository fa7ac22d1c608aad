#include "predict/pipeline/job.h"

#include <cstdint>

#include "runtime/stats.h"

namespace shardwood::predict {

void CountRows(Stream const& stream, std::size_t n_rows) {
  AddStat(Stat::kRowsPredicted, static_cast<std::int64_t>(n_rows));
  if (stream.IsGpu()) AddStat(Stat::kGpuRowsPredicted, static_cast<std::int64_t>(n_rows));
}

}  // namespace shardwood::predict

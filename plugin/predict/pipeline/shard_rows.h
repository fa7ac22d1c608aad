// Runs a job on values that lie on a matrix's shards, and returns the results in host memory.
#pragma once

#include <span>

#include "data/raw.h"
#include "predict/pipeline/job.h"

namespace shardwood::predict {

/// `rows` must be dense, and `out` has `job.width` values for each of them. Each device works on
/// its own rows, so only the results are copied.
void PredictOnShards(Job const& job, RawMatrix const& rows, std::span<float> out);

}  // namespace shardwood::predict

// Links and metrics for predictions that lie on the shards, or in host memory.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "api/booster_state.h"
#include "data/layout/column.h"
#include "objective/transform.h"

namespace shardwood::api {

/// Turns [row][output] margins into predictions, which may be narrower.
void TransformOnHost(BoosterState const& state, Link link, std::vector<float>* margins);
/// The same for the metrics. Inside a `DirectCall`, it works on the margins that stayed on the
/// shards.
void TransformForMetrics(BoosterState const& state, Link link, std::vector<float>* margins);

/// The predictions that `host` holds, or stands for in a `DirectCall`, in `layout`.
std::shared_ptr<Column<float> const> PredictionsOnShards(Communicator& comm,
                                                         std::span<float const> host,
                                                         LayoutPtr const& layout);

}  // namespace shardwood::api

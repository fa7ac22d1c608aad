// Checks that the bins of a ShardedDMatrix are fine enough for a model.
#pragma once

#include "api/model_view.h"
#include "data/input/source.h"

namespace shardwood::api {

/// Throws unless trees [begin, end) send all values of each of `bins` the same way. Null passes.
void CheckSplitsLieOnCuts(FeatureSummary const* bins, ModelView const& model, int begin, int end);

}  // namespace shardwood::api

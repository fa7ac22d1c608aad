// The parameters of XGBoost's objectives and metrics, as the engine takes them.
#pragma once

#include <xgboost/json.h>

#include "objective/parameters.h"

namespace shardwood::adapter {

/// Reads the configuration that one of XGBoost's objectives or metrics has saved.
LossParameters ReadParameters(xgboost::Json const& config);

}  // namespace shardwood::adapter

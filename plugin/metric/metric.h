// XGBoost's built-in metrics.
#pragma once

#include <string_view>

#include "data/layout/column.h"
#include "data/fields.h"
#include "objective/parameters.h"

namespace shardwood {

/// Scores [row][output] predictions of at least one row, which share the layout of the fields.
/// Waits for the devices.
using Metric = double(LossParameters const&, Fields const&, Column<float> const& predictions);

/// `name` has no suffix. Null if it is unknown.
Metric* FindMetric(std::string_view name);

}  // namespace shardwood

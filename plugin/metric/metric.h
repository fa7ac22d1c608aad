// XGBoost's built-in metrics, computed on the shards.
//
// A metric gives the same bits however the rows are spread over shards, devices and workers. This
// folder builds on the headers of objective/, which never includes anything from here.
#pragma once

#include <string_view>

#include "collective/communicator.h"
#include "data/fields.h"
#include "data/layout/column.h"
#include "objective/parameters.h"

namespace shardwood {

/// Scores [row][output] `predictions`, which have the layout of the fields, over the rows of all
/// workers. The job must have at least one row. Waits for the devices.
using Metric = double(Communicator& comm, LossParameters const&, Fields const&,
                      Column<float> const& predictions);

/// The metric that XGBoost calls `name`, or null. Leave out a suffix such as "@10" or "-".
Metric* FindMetric(std::string_view name);

}  // namespace shardwood

// XGBoost's metrics, wrapped like its objectives: see objective_wrapper.h.
#pragma once

#include <xgboost/metric.h>

namespace shardwood::adapter {

/// False for a metric that Shardwood does not have, such as another plugin's.
bool IsWrapped(xgboost::Metric const& metric);

}  // namespace shardwood::adapter

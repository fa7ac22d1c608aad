// Finds the bins of a page that XGBoost holds on a GPU.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include "data/input/packed_bins.h"

namespace shardwood::adapter {

/// Whether this XGBoost can show where those bins lie. One without CUDA cannot.
bool CanLocateEllpack();

/// Valid as long as `page` is.
PackedBins LocateEllpack(xgboost::Context const* cpu, xgboost::EllpackPage const& page);

}  // namespace shardwood::adapter

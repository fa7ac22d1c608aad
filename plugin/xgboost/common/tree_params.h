// XGBoost's tree parameters and gradients, as `api/` takes them.
#pragma once

#include <xgboost/data.h>
#include <xgboost/gradient.h>
#include <xgboost/json.h>

#include "api/tree_builder.h"
#include "src/tree/hist/hist_param.h"
#include "src/tree/param.h"

namespace shardwood::adapter {

constexpr char const* kUpdaterName = "grow_shard_hist";

/// Does not compile if it leaves out a field of `TreeParams`, or if XGBoost's `TrainParam` has
/// gained one.
TreeParams ReadTreeParams(xgboost::tree::TrainParam const& param,
                          xgboost::tree::HistMakerTrainParam const& hist_param,
                          xgboost::MetaInfo const& info, bool vector_leaves);

/// Reads the `hist` parameters from an updater's configuration, if it has them.
void LoadHistParam(xgboost::Json const& config, xgboost::tree::HistMakerTrainParam* hist_param);

api::GivenGradients ViewOf(xgboost::GradientContainer const& gradients);

}  // namespace shardwood::adapter

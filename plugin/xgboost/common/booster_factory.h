// The registered factory of "gbtree", which Shardwood takes over.
#pragma once

#include <xgboost/gbm.h>

#include <memory>

#include "release.h"

namespace shardwood::adapter {

/// Makes the booster that knows `shard_hist`. Each release's `booster.cc` defines it.
xgboost::GradientBooster* NewBooster(release::ModelShape const* shape, xgboost::Context const* ctx);

/// Makes a booster as XGBoost would without Shardwood.
std::unique_ptr<xgboost::GradientBooster> MakeUpstreamBooster(release::ModelShape const* shape,
                                                              xgboost::Context const* ctx);

}  // namespace shardwood::adapter

// The names and small interfaces of XGBoost 3.4, in the form that `common/` uses for any release.
#pragma once

#include <xgboost/learner.h>

#include <cstddef>

#include "src/gbm/gbtree_model.h"
#include "src/tree/hist/hist_param.h"
#include "src/tree/param.h"

namespace shardwood::adapter::release {

constexpr char const* kName = "3.4";

using ModelShape = xgboost::LearnerModelParam;

inline ModelShape const& ShapeOf(xgboost::gbm::GBTreeModel const& model) {
  return *model.learner_model_param;
}

/// What a prediction returns beside its values.
using ResultShape = void;

/// What a `Configure` returns.
using UsedNames = void;

template <typename Param>
UsedNames UpdateParam(Param* param, xgboost::Args const& args) {
  param->UpdateAllowUnknown(args);
}

inline std::size_t MaxCachedHistograms(xgboost::tree::HistMakerTrainParam const& param) {
  return param.MaxCachedHistNodes(xgboost::DeviceOrd::CPU());
}

/// This release has no `multi_projection_ratio`.
inline float ProjectionRatio(xgboost::tree::TrainParam const&) { return 1; }

}  // namespace shardwood::adapter::release

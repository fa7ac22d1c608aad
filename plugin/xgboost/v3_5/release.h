// The names and small interfaces of XGBoost 3.5, in the form that `common/` uses for any release.
#pragma once

#include <xgboost/learner.h>

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "src/gbm/gbtree_model.h"
#include "src/tree/hist/hist_param.h"
#include "src/tree/param.h"

namespace shardwood::adapter::release {

constexpr char const* kName = "3.5";

using ModelShape = xgboost::LearnerModelState;

inline ModelShape const& ShapeOf(xgboost::gbm::GBTreeModel const& model) {
  return *model.learner_model_state;
}

/// What a prediction returns beside its values.
using ResultShape = std::vector<xgboost::bst_ulong>;

/// What a `Configure` returns: the parameters that it has read.
using UsedNames = std::set<std::string>;

template <typename Param>
UsedNames UpdateParam(Param* param, xgboost::Args const& args) {
  return xgboost::UpdateAndGetUsedParameters(param, args);
}

inline std::size_t MaxCachedHistograms(xgboost::tree::HistMakerTrainParam const& param) {
  return param.MaxCachedHistNodes(xgboost::DeviceOrd::CPU(), 0);  // Only CUDA's reads the bins.
}

inline float ProjectionRatio(xgboost::tree::TrainParam const& param) {
  return param.multi_projection_ratio;
}

}  // namespace shardwood::adapter::release

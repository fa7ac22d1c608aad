// XGBoost's trees, as the predictor sees them.
#pragma once

#include <xgboost/predictor.h>

#include <vector>

#include "predict/model.h"

namespace shardwood::host {

/// Appends the trees of `from` that `to` does not have yet. Throws on a damaged one.
void ReadNewTrees(xgboost::gbm::GBTreeModel const& from, predict::Model* to);

/// Trees [begin, end). `weights` is null or holds one factor for each tree of the model.
predict::TreeRange RangeOf(xgboost::gbm::GBTreeModel const& model, int begin, int end,
                           std::vector<float> const* weights);

/// Each output's margin before the first tree.
std::vector<float> BaseScores(xgboost::gbm::GBTreeModel const& model);

}  // namespace shardwood::host

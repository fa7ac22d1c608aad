// In-place prediction from the user's arrays, data frames and CSR matrices in host memory. XGBoost
// passes them on in a proxy DMatrix, which borrows their memory.
#pragma once

#include <xgboost/data.h>

#include <vector>

#include "api/predictor.h"
#include "src/gbm/gbtree_model.h"

namespace shardwood::adapter {

/// Gives the margins of the rows that `proxy` borrows. A data frame's categories are matched to the
/// model's by name. Returns false if `proxy` holds something else.
bool PredictHostArray(api::Predictor const& predictor, xgboost::gbm::GBTreeModel const& model,
                      api::TreeSelection trees, xgboost::DMatrix const& proxy, float missing,
                      std::vector<float>* out);

}  // namespace shardwood::adapter

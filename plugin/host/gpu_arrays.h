#pragma once

#include <xgboost/predictor.h>

#include <string>

#include "predict/resident.h"
#include "src/data/proxy_dmatrix.h"

namespace shardwood::host {

/// Carries `ShardwoodPredictFromCudaArray` through the learner and the booster to the predictor.
/// XGBoost's own proxy takes GPU arrays only in a CUDA build.
struct GpuArrays final : xgboost::data::DMatrixProxy {
  predict::ResidentCall call;
  std::string categories;  ///< A host frame that names the categories, or nothing.

  /// Completes `call` with what only the model knows, and checks it against the model.
  predict::ResidentCall const& For(xgboost::gbm::GBTreeModel const& model);
};

}  // namespace shardwood::host

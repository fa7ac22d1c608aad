// Prediction from arrays in GPU memory: the functions of shardwood/predict.h.
#pragma once

#include <string>

#include "predict/pipeline/device_rows.h"
#include "src/data/proxy_dmatrix.h"
#include "src/gbm/gbtree_model.h"

namespace shardwood::adapter {

/// Carries `ShardwoodPredictFromCudaArray` through the learner to the booster. XGBoost's own proxy
/// takes GPU arrays only in a CUDA build.
struct GpuArrays final : xgboost::data::DMatrixProxy {
  predict::ResidentCall call;
  std::string categories;  ///< A frame in host memory that names the categories, or nothing.

  /// `call`, with the table that turns its category codes into the model's.
  [[nodiscard]] predict::ResidentCall RecodedFor(xgboost::gbm::GBTreeModel const& model) const;
};

}  // namespace shardwood::adapter

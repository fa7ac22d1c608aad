// Prediction from arrays in GPU memory: the functions of shardwood/predict.h.
#pragma once

#include <string>

#include "predict/pipeline/device_rows.h"
#include "src/data/proxy_dmatrix.h"
#include "src/gbm/gbtree_model.h"

namespace shardwood::adapter {

/// A proxy DMatrix that carries the arguments of `ShardwoodPredictFromCudaArray` through XGBoost's
/// learner to our booster. XGBoost's own proxy takes GPU arrays only in a build with CUDA.
struct GpuArrays final : xgboost::data::DMatrixProxy {
  predict::ResidentCall call;
  /// The array interfaces of a frame in host memory that names the categories. It may be empty.
  std::string categories;

  /// `call`, with the recoding that turns its category codes into the model's.
  [[nodiscard]] predict::ResidentCall RecodedFor(xgboost::gbm::GBTreeModel const& model) const;
};

}  // namespace shardwood::adapter

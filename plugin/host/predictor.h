#pragma once

#include <xgboost/predictor.h>

#include <memory>
#include <vector>

#include "data/column.h"
#include "data/raw.h"

namespace shardwood::host {

/// What the booster needs from `shard_predictor` beyond XGBoost's interface.
class ShardPredictor : public xgboost::Predictor {
 public:
  using xgboost::Predictor::Predictor;

  /// Queues adding trees [begin, end), in order, to `margins`, [row][output], on the shards.
  /// `weights` is null or holds one factor for each tree of the model.
  virtual void AddTrees(xgboost::gbm::GBTreeModel const& model, int begin, int end,
                        std::vector<float> const* weights, RawMatrix const& rows,
                        Column<float>* margins) const = 0;

  /// The model has changed other than by growing: drops what is cached of it.
  virtual void ForgetModel() = 0;
};

/// The same as `Predictor::Create("shard_predictor", ctx)`.
std::unique_ptr<ShardPredictor> MakePredictor(xgboost::Context const* ctx);

}  // namespace shardwood::host

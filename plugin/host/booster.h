// The "gbtree" booster that knows `shard_hist`. For any other tree method it is stock's.
//
// `tree_method` is a closed enum, so this class takes over the registered factory. Stock sees
// "hist", and its configuration gains only a `shard_param` object, which stock ignores.
#pragma once

#include <xgboost/gbm.h>
#include <xgboost/objective.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "host/dmatrix.h"
#include "host/margins.h"
#include "host/predictor.h"
#include "host/round_log.h"
#include "host/session.h"
#include "host/updater.h"
#include "src/gbm/gbtree.h"

namespace shardwood::host {

class ShardBooster final : public xgboost::gbm::GBTree {
 public:
  using DMatrix = xgboost::DMatrix;
  using Layer = xgboost::bst_layer_t;
  using Predictions = xgboost::PredictionCacheEntry;
  using Values = xgboost::HostDeviceVector<float>;

  // booster.cc
  ShardBooster(xgboost::LearnerModelParam const* shape, xgboost::Context const* ctx);
  ~ShardBooster() override;
  void Configure(xgboost::Args const& args) override;
  void SaveConfig(xgboost::Json* out) const override;
  void LoadConfig(xgboost::Json const& in) override;

  // booster_predict.cc
  void PredictBatch(DMatrix* matrix, Predictions* out, bool training, Layer begin,
                    Layer end) override;
  void InplacePredict(std::shared_ptr<DMatrix> proxy, float missing, Predictions* out, Layer begin,
                      Layer end) const override;
  void PredictLeaf(DMatrix* matrix, Values* out, Layer begin, Layer end,
                   bool strict_shape) override;
  void PredictContribution(DMatrix* matrix, Values* out, Layer begin, Layer end,
                           bool approximate) override;
  void PredictInteractionContributions(DMatrix* matrix, Values* out, Layer begin, Layer end,
                                       bool approximate) override;

  // booster_round.cc
  void DoBoost(DMatrix* matrix, xgboost::GradientContainer* host_gradients, Predictions* cached,
               xgboost::ObjFunction const* host_objective) override;

 private:
  /// A round that is not in the model yet.
  struct Round {
    xgboost::gbm::TreesOneIter trees;
    Margins* margins = nullptr;  ///< If set, they hold `trees`, and are void until those are in.
  };

  /// Notes whether `args` turn the plugin on or off, and returns them as stock understands them.
  xgboost::Args TakeOwnNames(xgboost::Args args);
  void Activate();
  /// Stock's `Configure` makes its own predictors again.
  void Deactivate();

  /// Stock would index its tables with a negative or too large a round.
  void CheckRange(Layer begin, Layer end) const;
  /// For a matrix that is only predicted. Its rows pass through the devices and do not stay.
  void PredictOnce(DMatrix* matrix, Predictions* out, Layer begin, Layer end,
                   std::vector<float> const* weights) const;

  /// What must be the same on all workers of a round.
  [[nodiscard]] std::map<std::string, std::string> Facts(
      DMatrix* matrix, xgboost::ObjFunction const* objective) const;
  void CheckGradientKind(xgboost::GradientContainer const& gradients) const;
  void AdoptCategories(DMatrix const* matrix);
  /// Hashing large fields takes as long as a GPU's round, so it runs beside one that assumes that
  /// nothing has changed. Returns no trees if that was wrong, or is not worth trying.
  static Round GrowUnlessFieldsChanged(Lease const& lease, xgboost::MetaInfo const& info,
                                       std::function<Round()> const& grow);
  Round GrowRound(Lease const& lease, DMatrix* matrix,
                  xgboost::GradientContainer const& host_gradients, Objective* objective,
                  RoundLog* log);

  [[nodiscard]] RandomKey RoundKey() const {
    return RandomKey::ForRound(ctx_->seed, BoostedRounds());
  }

  [[nodiscard]] DMatrixSource Source(DMatrix* matrix) const {
    return {ctx_, matrix, model_.Cats()};
  }

  [[nodiscard]] std::vector<float> const* TrainingWeights() const {
    return dropped_weights_.empty() ? model_.TreeWeights() : &dropped_weights_;
  }

  std::shared_ptr<Session> session_;
  ShardPredictor* predictor_ = nullptr;  ///< Owned by `cpu_predictor_`. Null while not active.
  std::unique_ptr<ShardUpdater> updater_;
  MarginCache margins_;
  RoundGradients gradients_;
  std::vector<float> dropped_weights_;  ///< This round's, with 0 for each tree that is dropped.
  std::uint64_t trained_version_ = 0;   ///< Of the fields, if the last round succeeded.
  bool was_loaded_ = false;
};

}  // namespace shardwood::host

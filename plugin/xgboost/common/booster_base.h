// The "gbtree" booster that knows `shard_hist`. For any other tree method it is XGBoost's own.
//
// `tree_method` is a closed enum, so a subclass takes over the registered factory. XGBoost sees
// "hist", and its configuration gains only a `shard_param` object, which XGBoost ignores. This is
// the part that all releases share. Each release's `booster.cc` overrides the virtual functions,
// whose signatures differ, with calls to the ones here.
#pragma once

#include <xgboost/objective.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/booster.h"
#include "release.h"
#include "src/gbm/gbtree.h"
#include "xgboost/common/dmatrix.h"

namespace shardwood::adapter {

/// While the accelerator is on, each booster that would use `hist` runs on Shardwood from the next
/// time that it is configured.
void SetAccelerator(bool is_on);

class BoosterBase : public xgboost::gbm::GBTree {
 public:
  using DMatrix = xgboost::DMatrix;
  using Layer = xgboost::bst_layer_t;
  using Floats = xgboost::HostDeviceVector<float>;

  // booster_base.cc
  BoosterBase(release::ModelShape const* shape, xgboost::Context const* ctx);
  ~BoosterBase() override;
  void SaveConfig(xgboost::Json* out) const override;
  void LoadConfig(xgboost::Json const& in) override;
  void Slice(Layer begin, Layer end, Layer step, xgboost::GradientBooster* out,
             bool* out_of_bound) const override;

  // `GBTree` defines these inline. Made abstract again, they are not compiled into the adapter for
  // this class's vtable, and so bring no copies of XGBoost's static variables with them.
  release::ResultShape PredictLeaf(DMatrix*, Floats*, Layer, Layer, bool) override = 0;
  release::ResultShape PredictContribution(DMatrix*, Floats*, Layer, Layer, bool) override = 0;
  release::ResultShape PredictInteractionContributions(DMatrix*, Floats*, Layer, Layer,
                                                       bool) override = 0;

  [[nodiscard]] api::BoosterState const& State() const { return *state_; }

  /// The model's trees, for a caller that puts others in their places and soon puts them back.
  [[nodiscard]] std::vector<std::unique_ptr<xgboost::RegTree>>& Trees() { return model_.trees; }

  /// Gives the margins of rows in host memory. Only for a booster that runs on Shardwood.
  void PredictTable(Table const& rows, Layer begin, Layer end, std::vector<float>* out) const;
  /// The same for rows on a GPU, where the result goes too.
  void PredictOnGpu(predict::ResidentCall call, Layer begin, Layer end) const;

 protected:
  /// Reads our parameters, and calls `configure_gbtree` with the rest, as XGBoost knows them.
  void Reconfigure(xgboost::Args const& args,
                   std::function<void(xgboost::Args const&)> const& configure_gbtree);

  // booster_predict.cc. These are only for a booster that runs on Shardwood.
  void PredictMargins(DMatrix* matrix, Floats* out, bool training, Layer begin, Layer end);
  void PredictInPlace(DMatrix const& proxy, float missing, Floats* out, Layer begin,
                      Layer end) const;
  /// Returns how many trees it has used.
  int PredictLeaves(DMatrix* matrix, Floats* out, Layer begin, Layer end, bool strict_shape) const;
  void Explain(DMatrix* matrix, Floats* out, Layer begin, Layer end, api::Explanation kind,
               bool approximate) const;

  // booster_round.cc
  /// Adds a round to the model. Returns false, and does nothing, if that is left to XGBoost's
  /// `DoBoost` because the booster has another tree method or names its updaters.
  bool BoostOnShards(DMatrix* matrix, xgboost::GradientContainer const& gradients,
                     xgboost::ObjFunction const* objective);

 private:
  /// Notes whether `args` turn the plugin on or off, and returns them as XGBoost knows them.
  xgboost::Args TakeOwnNames(xgboost::Args args);
  /// Whether it has asked for that, or the accelerator takes it.
  [[nodiscard]] bool RunsOnShardwood() const;
  void Deactivate();

  /// The trees of rounds [begin, end). An end of 0 stands for the last.
  [[nodiscard]] api::TreeSelection TreesOf(Layer begin, Layer end) const;
  /// For the kinds of prediction that must start at the first round.
  [[nodiscard]] int TreesUpTo(Layer begin, Layer end, char const* kind) const;

  /// See `api::QuantileCutCheck`. Other kinds of matrix pass.
  void CheckQuantileCuts(DMatrix* matrix, api::TreeSelection trees) const;

  /// Values that a matrix keeps are read where they lie, so this first moves them to the booster.
  [[nodiscard]] DMatrixSource AttractedSource(DMatrix* matrix) const;

  [[nodiscard]] Facts DescribeSettings(xgboost::ObjFunction const* objective);
  [[nodiscard]] Facts DescribeOwnSettings() const;
  void CheckGradientKind(xgboost::GradientContainer const& gradients) const;
  void AdoptCategories(DMatrix const* matrix);
  /// Asks for this round's trees, which are then written to `trees`.
  [[nodiscard]] api::TreeRequest RequestTrees(xgboost::MetaInfo const& info,
                                              xgboost::gbm::TreesOneIter* trees) const;

  [[nodiscard]] RandomKey RoundKey() const {
    return RandomKey::ForRound(ctx_->seed, BoostedRounds());
  }

  [[nodiscard]] DMatrixSource Source(DMatrix* matrix) const {
    return {ctx_, matrix, model_.Cats()};
  }

  [[nodiscard]] std::vector<float> const* TrainingWeights() const {
    return dropped_weights_.empty() ? model_.TreeWeights() : &dropped_weights_;
  }

  std::shared_ptr<api::BoosterState> state_;
  std::optional<api::Booster> booster_;  ///< Only while it runs on Shardwood.
  xgboost::tree::HistMakerTrainParam hist_param_;
  std::vector<float> dropped_weights_;  ///< This round's, with 0 for each tree that is dropped.
  /// `DescribeOwnSettings`, kept until a parameter or the categories change.
  std::optional<Facts> own_settings_;
  bool was_loaded_ = false;
};

}  // namespace shardwood::adapter

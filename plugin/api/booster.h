// All that a `shard_hist` booster holds besides its model, and how it answers a call for margins.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/booster_state.h"
#include "api/cut_check.h"
#include "api/margin_cache.h"
#include "api/prediction_cache.h"
#include "api/predictor.h"
#include "api/tree_builder.h"

namespace shardwood::api {

class Booster {
 public:
  explicit Booster(std::shared_ptr<BoosterState> state);
  Booster(Booster const&) = delete;
  Booster& operator=(Booster const&) = delete;
  ~Booster();

  [[nodiscard]] Predictor const& GetPredictor() const { return predictor_; }
  [[nodiscard]] QuantileCutCheck& CutCheck() const { return cut_check_; }

  /// The model has changed other than by growing: drops all that was computed from it.
  void ForgetModel();

  /// Moves whatever the matrix holds on the devices to where this booster wants it.
  void Attract(MatrixView const& matrix) const;

  /// Gives [row][output] margins. `training` says that they are for the next round's objective.
  /// Inside a `DirectCall` they stay on the shards if they can, and `out` is then left empty.
  void PredictMargins(MatrixView const& matrix, OpenRows const& open_rows, ModelView const& model,
                      TreeSelection trees, bool training, std::vector<float>* out);

 private:
  friend class Round;

  std::shared_ptr<BoosterState> state_;
  Predictor predictor_;
  TreeBuilder builder_;
  MarginCache margins_;
  PredictionCache predictions_;
  mutable QuantileCutCheck cut_check_;
  RoundGradients gradients_;
  std::uint64_t trained_version_ = 0;  ///< Of the fields, if the last round succeeded.
  /// What the workers last compared, without the counts that every round raises.
  Facts compared_settings_;
};

}  // namespace shardwood::api

// One round of boosting, from the margins to the finished trees.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "api/booster.h"
#include "api/round_log.h"

namespace shardwood::api {

struct RoundRequest {
  MatrixView matrix;
  RowSource const& rows;
  ModelView const& model;
  /// Computes the gradients on the shards. If it is null, `gradients` has them.
  std::shared_ptr<Objective> objective;
  GivenGradients gradients;
  /// The trees' weights for the objective, with 0 for each that dropout leaves out. Null: all 1.
  std::vector<float> const* training_weights;
  bool has_dropout;
  TreeRequest trees;
  int rounds_so_far;
  /// XGBoost's settings, which must be the same on all workers. Only a distributed job asks.
  std::function<Facts()> describe_settings;
};

/// It lets go of the shards as soon as it can, so that boosters in other threads can queue their
/// work on the same matrix while it queues its last trees and waits for them.
class Round {
 public:
  /// Grows the trees. If a large matrix's labels must be checked, the GPUs grow them meanwhile, and
  /// grow them again if those have changed. A tree may thus be written twice, and the second
  /// counts.
  Round(Communicator& comm, Booster* booster, RoundRequest const& request);

  /// The trees have become round `index` of the model, which now has `n_trees`.
  void Commit(int index, int n_trees);

 private:
  void AgreeOnSettings(RoundRequest const& request) const;
  [[nodiscard]] bool GrowUnlessFieldsChanged(RoundRequest const& request);
  void Grow(RoundRequest const& request, bool may_unlock);

  Communicator& comm_;
  Booster& booster_;
  CallScope call_scope_;
  std::shared_ptr<Objective> objective_;
  RoundLog log_;
  LockedShards shards_;
  LayoutPtr layout_;
  std::uint64_t fields_version_ = 0;
  Margins* margins_ = nullptr;  ///< If set, they hold the new trees, and are void until `Commit`.
};

}  // namespace shardwood::api

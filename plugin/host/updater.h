#pragma once

#include <xgboost/tree_updater.h>

#include <memory>
#include <vector>

#include "data/gradient.h"
#include "host/session.h"
#include "runtime/random.h"

namespace shardwood {
class Grower;
}

namespace shardwood::host {

constexpr char const* kUpdaterName = "grow_shard_hist";

/// The gradients of one round, on the shards.
struct RoundGradients {
  Gradients splits;
  Gradients values;  ///< Absent unless leaves take their values from other gradients than splits.
};

/// Uploads a custom objective's gradients.
void Upload(xgboost::GradientContainer const& host, LayoutPtr const& layout, RoundGradients* out);

/// The trees of one round.
struct TreeOrder {
  /// [output][parallel tree]. Vector leaves have one row, which uses all the gradients.
  std::vector<std::vector<xgboost::RegTree*>> trees;
  float learning_rate;
  RandomKey key;

  Column<float>* margins = nullptr;  ///< If set, each tree's leaves are added to it.
};

class ShardUpdater final : public xgboost::TreeUpdater {
 public:
  explicit ShardUpdater(xgboost::Context const* ctx);
  ~ShardUpdater() override;

  [[nodiscard]] char const* Name() const override { return kUpdaterName; }
  void Configure(xgboost::Args const& args) override;
  void LoadConfig(xgboost::Json const& in) override;
  void SaveConfig(xgboost::Json* out) const override;

  /// XGBoost's way in, with gradients and row positions on the host.
  void Update(xgboost::tree::TrainParam const* param, xgboost::GradientContainer* gradients,
              xgboost::DMatrix* matrix,
              xgboost::common::Span<xgboost::HostDeviceVector<xgboost::bst_node_t>> out_positions,
              std::vector<xgboost::RegTree*> const& trees) override;

  /// The booster's way in, where nothing per row leaves the shards.
  void Grow(xgboost::tree::TrainParam const& param, xgboost::MetaInfo const& info,
            BinnedMatrix const& bins, Fields const& fields, RoundGradients const& gradients,
            TreeOrder const& order);

 private:
  struct HistParam;

  std::shared_ptr<Session> session_;
  std::unique_ptr<HistParam> hist_param_;
  std::unique_ptr<Grower> grower_;
};

/// Throws unless a tree can be grown on this matrix.
void CheckTrainable(Fields const& fields);

}  // namespace shardwood::host

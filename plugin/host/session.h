// What the parts of one booster share. The booster, its updater, predictor, objective and metrics
// are made separately by XGBoost, and have only their `Context` in common.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include <memory>
#include <mutex>
#include <vector>

#include "data/matrix.h"
#include "host/settings.h"
#include "objective/objective.h"
#include "runtime/threads.h"

namespace xgboost {
struct LearnerModelParam;
}

namespace shardwood::host {

/// Exclusive use of a matrix's shards, laid out as one session wants them.
class Lease {
 public:
  /// Inside `Together`, this is a collective: the workers check that their matrices fit together.
  Lease(CallLimits limits, Placement const& placement, Footprint footprint,
        xgboost::MetaInfo const& info);

  [[nodiscard]] std::shared_ptr<ShardedMatrix> const& Matrix() const { return matrix_; }
  [[nodiscard]] LayoutPtr const& Rows() const { return matrix_->Rows(); }
  /// The fields on the shards, after uploading whichever have changed on the host.
  [[nodiscard]] Fields const& FreshFields() const;

 private:
  LimitScope limits_;
  xgboost::MetaInfo const& info_;
  std::shared_ptr<ShardedMatrix> matrix_;
  std::unique_lock<std::recursive_mutex> lock_;
};

class Session {
 public:
  explicit Session(xgboost::Context const* ctx) : ctx_{ctx} {}
  Session(Session const&) = delete;
  Session& operator=(Session const&) = delete;
  ~Session();

  /// For a new booster. It replaces the session of the booster that had this context before.
  static std::shared_ptr<Session> Start(xgboost::Context const* ctx);
  /// The context's session. Makes one for an updater or predictor that has no booster.
  static std::shared_ptr<Session> Join(xgboost::Context const* ctx);
  /// Null unless the context's booster asked for `shard_hist`.
  static std::shared_ptr<Session> OfShardBooster(xgboost::Context const* ctx);

  /// Reads `param` and checks it against this machine.
  void Apply();
  [[nodiscard]] Settings const& Current() const { return settings_; }
  /// Every entry point opens a `LimitScope` with these, or a lease.
  [[nodiscard]] CallLimits Limits() const {
    return {ctx_->Threads(), settings_.timeout_seconds, settings_.placement.max_gpu_memory};
  }
  /// Warns, once per process, if the default finds no GPU.
  [[nodiscard]] Placement const& Where() const;
  [[nodiscard]] Footprint FootprintOf(xgboost::MetaInfo const& info) const;
  [[nodiscard]] Lease Open(xgboost::MetaInfo const& info) const {
    return {Limits(), Where(), FootprintOf(info), info};
  }

  ShardParam param;
  xgboost::LearnerModelParam const* shape = nullptr;  ///< The booster's, if there is one.
  int max_bin = Footprint{}.max_bin;
  bool active = false;           ///< The booster asked for `shard_hist`.
  bool grows_on_shards = false;  ///< And no stock updater, such as refresh, takes its place.

  /// Set by the objective in place of filling the host's gradient matrix at `host_gradients`.
  /// The booster then computes the gradients on the shards.
  struct DeferredGradients {
    void const* host_gradients = nullptr;
    std::shared_ptr<Objective> objective;
  } deferred;

 private:
  xgboost::Context const* ctx_;
  Settings settings_ = ShardParam{}.Parse();
};

/// Marks the calling thread as inside `ShardwoodUpdateOneIter` or `ShardwoodEvalOneIter`.
///
/// XGBoost asks a booster for margins in the same way whether they go to the user or only to the
/// objective and the metrics. In these two calls they never reach the user, so they stay on the
/// shards and the host's vector is left empty.
class DirectCall {
 public:
  DirectCall();
  DirectCall(DirectCall const&) = delete;
  DirectCall& operator=(DirectCall const&) = delete;
  ~DirectCall();

  /// Null outside such a call.
  static DirectCall* Current();

  /// What the host's empty vector stands for: the margins of the set that is being evaluated, and
  /// after `EvalTransform` its predictions. Replace it, but do not write to it. Null if the host's
  /// vector holds the values.
  std::shared_ptr<Column<float> const> predictions;

  /// The matrices whose fields were checked in this call. No setter can run before it ends.
  std::vector<ShardedMatrix const*> fresh;

 private:
  DirectCall* outer_;
};

}  // namespace shardwood::host

// What the parts of one booster share: its settings, its execution context, and the gradients that
// are still to be made. XGBoost creates the booster, its updater, its objective and its metrics
// separately.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "api/call_scope.h"
#include "api/locked_shards.h"
#include "api/settings.h"
#include "api/shard_place.h"
#include "api/user_gradients.h"
#include "objective/objective.h"

namespace shardwood::api {

class BoosterState {
 public:
  /// `threads` tells how many CPU threads XGBoost allows the booster at the moment.
  explicit BoosterState(std::function<int()> threads) : threads_{std::move(threads)} {}

  /// Takes over from the booster that this one replaces, as when a model file is loaded.
  void Inherit(BoosterState const& replaced);

  /// Reads `param` and checks it against this machine.
  void Apply();
  [[nodiscard]] Settings const& Current() const { return settings_; }
  [[nodiscard]] ExecutionContext& Context() const { return *context_; }
  /// Every call into the engine begins with this, and keeps the result until it ends.
  [[nodiscard]] CallScope BeginCall() const;
  /// Warns, once per process, if the default finds no GPU.
  [[nodiscard]] Placement const& Where() const;
  [[nodiscard]] LockedShards Lock(Communicator& comm, MatrixView const& matrix) const;

  /// Shardwood refuses to train on no rows. Under the accelerator, XGBoost runs such a round.
  [[nodiscard]] bool LeavesToXGBoost(std::size_t n_rows) const { return !asked && n_rows == 0; }
  /// Whether Shardwood grows the trees of a round on this many rows.
  [[nodiscard]] bool GrowsOnShards(std::size_t n_rows) const {
    return grows_on_shards && !LeavesToXGBoost(n_rows);
  }

  /// Says, once for each name, that XGBoost computes an objective or a metric in our place.
  void WarnOfUnknown(char const* kind, std::string const& name);

  ShardParam param;
  /// How many margins a row has. XGBoost may learn that only from the first labels.
  std::function<std::size_t()> n_outputs = [] { return 1; };
  /// Called when the settings ask for another placement, before any matrix moves. May be empty.
  std::function<void()> on_new_placement;
  int max_bin = Footprint{}.max_bin;
  bool asked = false;   ///< The booster asked for `shard_hist`.
  bool active = false;  ///< It asked, or the accelerator has taken it over.
  /// It is active, names no sequence of updaters, and grows new trees. Otherwise XGBoost runs the
  /// round.
  bool grows_on_shards = false;

  /// The shards of its last round that Shardwood has grown.
  std::vector<ShardPlace> last_round;

  /// Set in place of filling XGBoost's gradient matrix at `host_gradients`. The round then computes
  /// the gradients on the shards with `objective`, or reads them from `arrays`.
  struct DeferredGradients {
    void const* host_gradients = nullptr;
    std::shared_ptr<Objective> objective;
    std::optional<GradientArrays> arrays;
  } deferred;

 private:
  std::function<int()> threads_;
  Settings settings_ = ShardParam{}.Parse();
  std::shared_ptr<ExecutionContext> context_ = ExecutionContext::Acquire();
  std::set<std::string> unknown_names_;
};

}  // namespace shardwood::api

// Shardwood's own parameters, as XGBoost passes and stores them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "data/layout/placement.h"
#include "runtime/execution_context.h"

namespace shardwood::api {

/// Names and values, as in `xgboost::Args`.
using Args = std::vector<std::pair<std::string, std::string>>;

struct Settings {
  Placement placement;
  bool bootstrap = false;
  double timeout_seconds = 0;
  ExchangeMethod exchange = ExchangeMethod::kAuto;

  [[nodiscard]] ExecutionSettings ForExecution() const;
};

/// The text of the parameters. It is read only once a booster asks for `shard_hist`, so that other
/// boosters treat these names as they would without the plugin.
class ShardParam {
 public:
  ShardParam();

  [[nodiscard]] std::set<std::string> Names() const;
  void Update(Args const& args);
  /// Throws on a value that is out of range or is no number.
  [[nodiscard]] Settings Parse() const;
  /// For values that came from another machine. Warns if it changes them.
  void ShrinkToFit();

  /// The members of the `shard_param` object in a booster's configuration.
  [[nodiscard]] Args Save() const;
  void Load(Args const& saved);

  bool operator==(ShardParam const&) const = default;

 private:
  std::map<std::string, std::string> text_;
};

}  // namespace shardwood::api

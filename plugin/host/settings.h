// Shardwood's own parameters, as XGBoost passes and stores them.
#pragma once

#include <xgboost/base.h>
#include <xgboost/json.h>

#include <map>
#include <string>

#include "data/placement.h"

namespace shardwood::host {

struct Settings {
  Placement placement;
  bool bootstrap = false;
  double timeout_seconds = 0;
};

/// The text of the parameters. It is read only once a booster asks for `shard_hist`, so that other
/// boosters treat these names as they would without the plugin.
class ShardParam {
 public:
  ShardParam();

  void Update(xgboost::Args const& args);
  /// Throws on a value that is out of range or is no number.
  [[nodiscard]] Settings Parse() const;
  /// For values that came from another machine. Warns if it changes them.
  void ShrinkToFit();

  /// The `shard_param` object of a booster's configuration.
  [[nodiscard]] xgboost::Json ToJson() const;
  void FromJson(xgboost::Json const& in);

 private:
  std::map<std::string, std::string> text_;
};

}  // namespace shardwood::host

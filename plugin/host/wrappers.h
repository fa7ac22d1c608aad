// Stock objectives and metrics, wrapped so that they run on the shards for `shard_hist` boosters.
//
// Each wrapper takes over a registered factory and owns the stock object, which keeps the name, the
// parameters and the saved form. For any other booster it only passes the calls on.
#pragma once

#include <xgboost/context.h>

#include <optional>

#include "objective/transform.h"

namespace shardwood::host {

/// Whether every registered objective and metric is wrapped. Another plugin's would not be, and
/// would need the margins on the host.
bool EverythingIsWrapped();

/// The link of the configured booster with this context. Empty if its objective is not wrapped.
std::optional<Link> LinkOfBooster(xgboost::Context const* ctx);

}  // namespace shardwood::host

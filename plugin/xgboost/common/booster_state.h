// Finds the state of a booster from any of its parts. XGBoost creates the booster, its updater,
// objective and metrics separately, and all that they have in common is their `Context`.
#pragma once

#include <xgboost/context.h>

#include <memory>

#include "api/booster_state.h"

namespace shardwood::adapter {

/// For a new booster. XGBoost replaces a learner's booster when it loads a model, and the new one
/// then inherits Shardwood's settings.
std::shared_ptr<api::BoosterState> StartState(xgboost::Context const* ctx);
/// The state of the context's booster. An updater or predictor without a booster gets its own.
std::shared_ptr<api::BoosterState> JoinState(xgboost::Context const* ctx);
/// Null unless the context's booster runs on Shardwood.
std::shared_ptr<api::BoosterState> ActiveState(xgboost::Context const* ctx);

/// For an updater or a predictor: reads Shardwood's parameters, unless a booster does that.
void ConfigureWithoutBooster(api::BoosterState* state, xgboost::Args const& args);

}  // namespace shardwood::adapter

// XGBoost's objectives, wrapped so that they run on the shards for `shard_hist` boosters.
//
// Each wrapper takes over a registered factory and owns XGBoost's object, which keeps the name, the
// parameters and the saved form. For any other booster it only passes the calls on.
#pragma once

#include <xgboost/learner.h>
#include <xgboost/objective.h>

#include <optional>
#include <string>

#include "objective/transform.h"

namespace shardwood::adapter {

/// Empty if Shardwood does not have this objective, which is then not wrapped.
std::optional<Link> LinkOfObjective(xgboost::ObjFunction const* objective);

std::string NameOfObjective(xgboost::ObjFunction const& objective);

/// The link of a prediction that does not go through the objective. Throws if we lack that.
Link LinkOfPrediction(xgboost::Learner const& learner, bool output_margin);

}  // namespace shardwood::adapter

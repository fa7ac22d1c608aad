#pragma once

#include <xgboost/context.h>
#include <xgboost/tree_model.h>

#include "tree/tree.h"

namespace shardwood::host {

/// Writes a grown tree into an empty one of XGBoost's, with the statistics that `hist` would give.
void WriteTree(Tree const& tree, float learning_rate, xgboost::Context const* ctx,
               xgboost::RegTree* out);

}  // namespace shardwood::host

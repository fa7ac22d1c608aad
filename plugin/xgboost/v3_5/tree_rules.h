// How XGBoost 3.5 grows trees, where its releases differ.
#pragma once

#include "tree/rules.h"

namespace shardwood::adapter::release {

constexpr TreeRules kTreeRules{.unregularised_category_order = true,
                               .relative_least_gain = true,
                               .double_scores = true,
                               .rejects_equal_weights = true,
                               .midpoint_by_difference = true,
                               .one_target_is_scalar = true};

}  // namespace shardwood::adapter::release

// How XGBoost 3.4 computes objectives and metrics, where its releases differ.
#pragma once

#include "objective/rules.h"

namespace shardwood::adapter::release {

constexpr LossRules kLossRules{};

}  // namespace shardwood::adapter::release

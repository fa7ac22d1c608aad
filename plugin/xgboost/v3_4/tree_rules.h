// How XGBoost 3.4 grows trees, where its releases differ.
#pragma once

#include "tree/rules.h"

namespace shardwood::adapter::release {

constexpr TreeRules kTreeRules{};

}  // namespace shardwood::adapter::release

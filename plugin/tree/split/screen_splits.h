// Lets the CPU pass over most features of a node. Few have any split whose upper bound reaches the
// best gain so far, and vector instructions tell that many times quicker than the search would.
#pragma once

#include <span>

#include "tree/split/gain_bound.h"

namespace shardwood {

/// Whether some split of a numeric feature, with the `missing` values on either side, has a bound
/// of at least `threshold`.
bool SomeSplitReaches(GainUpperBound const& bound, std::span<GradientSum const> prefix_sums,
                      GradientSum missing, float threshold);

}  // namespace shardwood

// Exact quantiles of the labels, for intercepts. No row leaves its shard.
//
// Each function gives one value an alpha. A single column of labels serves every alpha; otherwise
// each alpha has its own column.
#pragma once

#include <vector>

#include "data/fields.h"

namespace shardwood {

/// The least label that has at least a share alpha of the weight, and some, at or below it.
std::vector<float> StepwiseQuantiles(Fields const& fields, std::vector<float> const& alphas);

/// Like `StepwiseQuantiles`, but forgives the rounding of alpha to a float. The float 0.1 lies
/// above a tenth, and yet the first of ten equal weights reaches it.
std::vector<float> WeightedQuantiles(Fields const& fields, std::vector<float> const& alphas);

/// At rank alpha * (n + 1), counted from 1, among the n labels of one column without weights.
std::vector<float> InterpolatedQuantiles(Fields const& fields, std::vector<float> const& alphas);

}  // namespace shardwood

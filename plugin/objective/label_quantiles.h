// Exact quantiles of the labels, for intercepts. No row leaves its shard.
//
// Each function returns one value for each alpha, and waits for the devices. If there is one column
// of labels, all alphas use it. Otherwise alpha k uses column k.
#pragma once

#include <vector>

#include "collective/communicator.h"
#include "data/fields.h"

namespace shardwood {

/// The least label such that the rows at or below it have at least a share alpha of the weight.
/// Even for an alpha of 0, they must have some weight.
std::vector<float> StepwiseQuantiles(Communicator& comm, Fields const& fields,
                                     std::vector<float> const& alphas);

/// Like `StepwiseQuantiles`, but forgives the rounding of alpha to a float. The float 0.1 lies
/// above a tenth, and yet the first of ten equal weights reaches it.
std::vector<float> WeightedQuantiles(Communicator& comm, Fields const& fields,
                                     std::vector<float> const& alphas);

/// The value at position alpha * (n + 1), counted from 1, among the n sorted labels. Between two
/// positions it is interpolated. There must be one column of labels, and no weights.
std::vector<float> InterpolatedQuantiles(Communicator& comm, Fields const& fields,
                                         std::vector<float> const& alphas);

}  // namespace shardwood

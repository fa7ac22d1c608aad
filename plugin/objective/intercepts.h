// Intercepts that follow from the labels alone. Each function returns one value for each column of
// labels, and waits for the devices.
#pragma once

#include <vector>

#include "collective/communicator.h"
#include "data/fields.h"

namespace shardwood {

/// The weighted mean. The weight of a label of 1 is multiplied by `scale_pos_weight`.
std::vector<float> MeanLabels(Communicator& comm, Fields const& fields, float scale_pos_weight = 1);

/// exp(m) - 1, where m is the weighted mean of log(1 + label).
std::vector<float> LogMeanLabels(Communicator& comm, Fields const& fields);

/// 1 where the labels of 1 have more than half of the weight, -1 where less, and 0 in a tie.
std::vector<float> MajoritySigns(Communicator& comm, Fields const& fields);

}  // namespace shardwood

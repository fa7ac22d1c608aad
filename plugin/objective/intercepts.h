// Intercepts that follow from the labels alone. Each function gives one value a column of labels,
// and waits for the devices.
#pragma once

#include <vector>

#include "data/fields.h"

namespace shardwood {

/// The weighted mean. The weight of a label of 1 is multiplied by `scale_pos_weight`.
std::vector<float> MeanLabels(Fields const& fields, float scale_pos_weight = 1);

/// The label whose log(1 + label) is the weighted mean of all of them.
std::vector<float> LogMeanLabels(Fields const& fields);

/// 1 where the labels of 1 have more than half of the weight, -1 where less, and 0 in a tie.
std::vector<float> MajoritySigns(Fields const& fields);

}  // namespace shardwood

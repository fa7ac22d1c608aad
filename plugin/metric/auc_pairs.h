// A short way to the usual ROC area: of one output, with no weights, and labels of 0 and 1.
//
// That area is the share of the pairs of a positive and a negative row in which the positive has
// the higher prediction, with ties counting half. Counting them takes one wait for the device, and
// gives the bits of auc.cu's curve.
#pragma once

#include <optional>

#include "data/fields.h"

namespace shardwood {

/// Nothing if the case is another, or the rows are not all on one device. Only for one process.
std::optional<double> RocAreaFromPairs(Fields const& fields, Column<float> const& predictions);

}  // namespace shardwood

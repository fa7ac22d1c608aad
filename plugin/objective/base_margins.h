// The margins that the first tree starts from.
#pragma once

#include <vector>

#include "data/fields.h"
#include "data/layout/column.h"

namespace shardwood {

/// The margins of a model without trees: the matrix's `base_margin` if it has one, and otherwise
/// `base_score` on every row. `base_score` has one value for each output, already as a margin.
Column<float> BaseMargins(Fields const& fields, std::vector<float> const& base_score);

}  // namespace shardwood

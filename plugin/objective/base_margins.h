#pragma once

#include <vector>

#include "data/layout/column.h"
#include "data/fields.h"

namespace shardwood {

/// The margins of a model without trees: the matrix's base margins, or else `base_score`, which
/// has one value an output.
Column<float> BaseMargins(Fields const& fields, std::vector<float> const& base_score);

}  // namespace shardwood

// Exact weighted quantiles of sharded values.
#pragma once

#include <cstdint>
#include <vector>

#include "data/bins.h"
#include "data/column.h"
#include "data/raw.h"

namespace shardwood {

/// Category codes are stored as floats, which count exactly up to here.
constexpr std::uint32_t kMaxCategories = 1 << 24;

/// Finds each feature's cuts. They depend on the values and weights alone, not on the layout.
///
/// Rows of weight zero do not count. A feature with at most `max_bin` distinct values gets a bin
/// for each. `weights` may be absent. If `given` has features, its numeric cuts are used instead.
FeatureSummary Sketch(RawMatrix const& raw, Column<float> const& weights,
                      std::vector<std::uint8_t> categorical, int max_bin, Cuts const& given);

}  // namespace shardwood

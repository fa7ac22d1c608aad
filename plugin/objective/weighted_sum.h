// Adds up columns of margins on the shards, with the roundings of a prediction.
#pragma once

#include <cstddef>
#include <span>

#include "data/layout/column.h"

namespace shardwood {

/// A column of -0. Unlike 0, that leaves the bits of every value that is added to it.
Column<float> EmptySums(LayoutPtr const& layout, std::size_t width);

/// Queues adding each of `terms` to `sums`, in order. `factors` is [term][column].
void AddWeightedColumns(std::span<Column<float> const* const> terms, std::span<float const> factors,
                        Column<float>* sums);

}  // namespace shardwood

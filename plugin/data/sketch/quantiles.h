// Chooses the cuts of a feature that has more distinct values than bins.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/sketch/sorted_features.h"

namespace shardwood {

struct QuantileRequest {
  std::size_t feature;  ///< Within the sorted batch. It has more than `n_bins` distinct values.
  std::int64_t total;   ///< The weight of all its values, in `WeightUnits`.
  std::size_t n_bins;
};

/// For each request, fewer than `n_bins` ascending values that start bins of near-equal weight. The
/// first bin needs no such value. Values are `OrderedBits`.
///
/// A value that weighs as much as two bins gets one bin of its own, and the other bins share the
/// remaining weight. So a feature that is mostly zeros still has fine bins for its other values.
std::vector<std::vector<std::uint32_t>> Quantiles(Communicator& comm, SortedFeatures const& sorted,
                                                  std::vector<QuantileRequest> const& requests);

}  // namespace shardwood

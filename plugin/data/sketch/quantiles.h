#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/sketch/sorted_features.h"

namespace shardwood {

struct QuantileRequest {
  std::size_t feature;  ///< Within the batch. It has more distinct values than `n_bins`.
  std::int64_t total;   ///< The weight of its values.
  std::size_t n_bins;
};

/// For each request, fewer than `n_bins` ascending values that start bins of near-equal weight.
///
/// A value that outweighs two bins gets one of its own, and the other bins share what is left. So a
/// feature that is mostly zeros still resolves its other values.
std::vector<std::vector<std::uint32_t>> Quantiles(SortedFeatures const& sorted,
                                                  std::vector<QuantileRequest> const& requests);

}  // namespace shardwood

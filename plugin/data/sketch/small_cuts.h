// Cuts for a feature with so few values that XGBoost's sketch sees them all at once.
//
// XGBoost's cuts then do not depend on the order of the rows, so we can reproduce them exactly. On
// small data, other cuts would change a model noticeably. With the same cuts, `shard_hist` grows
// the same trees as `hist`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace shardwood {

/// Whether a feature is that small. `n_values` counts repeated values, but none of weight zero.
constexpr bool HasSmallCuts(std::size_t n_values, std::size_t max_bin) {
  return n_values <= 8 * max_bin;
}

/// The indices of the values that start bins, among a feature's ascending distinct values, of which
/// there must be more than `max_bin`. `weight_below` holds the weight below each of those values,
/// and then the total.
std::vector<std::size_t> SmallBinStarts(std::span<std::int64_t const> weight_below,
                                        std::size_t n_values, std::size_t max_bin);

}  // namespace shardwood

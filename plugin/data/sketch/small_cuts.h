// Cuts for a feature with so few values that XGBoost's sketch sees them all at once.
//
// That sketch then does not depend on the order of the rows, and these are its very cuts. On small
// data, where the cuts are most of the noise, `shard_hist` so grows the trees of `hist`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace shardwood {

/// `n_values` counts repeats, but not the values of weight zero.
constexpr bool HasSmallCuts(std::size_t n_values, std::size_t max_bin) {
  return n_values <= 8 * max_bin;
}

/// Which of a feature's ascending distinct values start bins. There are more than `max_bin`, and
/// `weight_below` has the weight below each and then the total.
std::vector<std::size_t> SmallBinStarts(std::span<std::int64_t const> weight_below,
                                        std::size_t n_values, std::size_t max_bin);

}  // namespace shardwood

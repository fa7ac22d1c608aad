// Which trees of a round grow together.
#pragma once

#include <cstdint>

#include "runtime/random.h"

namespace shardwood {

/// Consecutive trees of a round. A round has `n_parallel` trees for each output group, such as a
/// class, and lists them group by group.
struct TreeBatch {
  RandomKey round_key;
  std::uint32_t n_parallel = 1;
  std::uint32_t group = 0;  ///< The first tree's.
  std::uint32_t index = 0;  ///< The first tree's place among the trees of its group.
  std::uint32_t count = 1;

  /// The `n_trees` trees that follow the first `n_skipped`.
  [[nodiscard]] SHARDWOOD_HD TreeBatch Part(std::uint32_t n_skipped, std::uint32_t n_trees) const {
    auto const place = index + n_skipped;
    return {round_key, n_parallel, group + place / n_parallel, place % n_parallel, n_trees};
  }
  /// The root of the first tree's random draws.
  [[nodiscard]] SHARDWOOD_HD RandomKey Key() const {
    return round_key.For(Purpose::kTree).With(group).With(index);
  }

  bool operator==(TreeBatch const&) const = default;
};

}  // namespace shardwood

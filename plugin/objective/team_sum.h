// Sums within one query. Only `.cu` files may include this.
#pragma once

#include <cstdint>

#include "runtime/team.h"

namespace shardwood {

/// The sum of `term(i)` over [0, n), which every member gets. A query is never cut, so its sums
/// need no integers, only the same order of additions everywhere: the CPU follows that of a warp.
template <typename T, typename Team, typename Term>
SHARDWOOD_HD T TeamSum(Team team, std::uint32_t n, Term const& term) {
  constexpr unsigned kLanes = 32;
  constexpr unsigned kOwn = kLanes / Team::kSize;
  T sums[kOwn] = {};
  for (std::uint64_t i = team.Lane(); i < n; i += Team::kSize) {
    auto& sum = sums[i % kOwn];
    sum = sum + term(static_cast<std::uint32_t>(i));
  }
#pragma unroll
  for (unsigned distance = kLanes / 2; distance > 0; distance /= 2) {
    if constexpr (Team::kSize == kLanes) {
      sums[0] = sums[0] + team.From(sums[0], team.Lane() ^ distance);
    } else {
      for (unsigned lane = 0; lane < distance; ++lane)
        sums[lane] = sums[lane] + sums[lane + distance];
    }
  }
  return sums[0];
}

}  // namespace shardwood

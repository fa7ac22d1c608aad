// Sums within one query. Only `.cu` files may include this.
//
// A query is never cut, so its sums need no integers, only the same order of additions everywhere:
// term i joins partial sum i % kLanes, and those are folded in halves. A warp keeps one partial sum
// in each thread, and the CPU keeps them in vector registers.
#pragma once

#include <array>
#include <cstddef>

#include "runtime/team.h"

namespace shardwood {

/// The sums of the `std::array`s `terms(i)` over [0, n), which every member gets.
template <unsigned kLanes = 32, typename Team, typename Body>
SHARDWOOD_HD auto TeamSums(Team team, std::size_t n, Body const& terms) {
  static_assert(Team::kSize == 1 || Team::kSize == kLanes);
  constexpr unsigned kOwn = kLanes / Team::kSize;
  decltype(terms(n)) totals{};
  constexpr auto kSums = std::tuple_size_v<decltype(totals)>;
  typename decltype(totals)::value_type sums[kSums][kOwn] = {};

  std::size_t first = team.Lane();
  for (; first + kOwn <= n; first += kLanes) {
#pragma unroll
    for (unsigned lane = 0; lane < kOwn; ++lane) {
      auto const item = terms(first + lane);
      for (std::size_t k = 0; k < kSums; ++k) sums[k][lane] += item[k];
    }
  }
#pragma unroll
  for (unsigned lane = 0; lane + 1 < kOwn && first + lane < n; ++lane) {
    auto const item = terms(first + lane);
    for (std::size_t k = 0; k < kSums; ++k) sums[k][lane] += item[k];
  }

#pragma unroll
  for (std::size_t k = 0; k < kSums; ++k) {
#pragma unroll
    for (unsigned half = kLanes / 2; half > 0; half /= 2) {
      if constexpr (Team::kSize > 1) {
        sums[k][0] += team.From(sums[k][0], team.Lane() ^ half);
      } else {
        for (unsigned lane = 0; lane < half; ++lane) sums[k][lane] += sums[k][lane + half];
      }
    }
    totals[k] = sums[k][0];
  }
  return totals;
}

template <typename Team, typename Body>
SHARDWOOD_HD double TeamSum(Team team, std::size_t n, Body const& term) {
  return TeamSums(team, n, [&](std::size_t i) { return std::array<double, 1>{term(i)}; })[0];
}

}  // namespace shardwood

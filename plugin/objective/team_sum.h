// Sums within one query. Only `.cu` files may include this.
//
// A query always lies on one device, so its sums do not need the integers of sum.h. It is enough
// that the CPU and the GPU add in the same order. Term i goes to partial sum i % kLanes. Then the
// upper half of the partial sums is added to the lower half, again and again, until one is left.
// A warp keeps one partial sum in each thread, and the CPU keeps them all in vector registers.
#pragma once

#include <array>
#include <cstddef>

#include "runtime/team.h"

namespace shardwood {

/// Adds up `terms(i)`, a `std::array`, element by element for i in [0, n). Every thread of the team
/// gets the result.
template <unsigned kLanes = 32, typename Team, typename Body>
SHARDWOOD_HD auto TeamSums(Team team, std::size_t n, Body const& terms) {
  static_assert(Team::kSize == 1 || Team::kSize == kLanes);
  constexpr unsigned kOwn = kLanes / Team::kSize;  // How many partial sums this thread keeps.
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
  // The last terms, if they are fewer than `kOwn`. A warp never has any.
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

/// The same for a single sum.
template <typename Team, typename Body>
SHARDWOOD_HD double TeamSum(Team team, std::size_t n, Body const& term) {
  return TeamSums(team, n, [&](std::size_t i) { return std::array<double, 1>{term(i)}; })[0];
}

}  // namespace shardwood

// The order in which GPU blocks read a row list.
#include "tree/histogram/laps.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

namespace shardwood::test {
namespace {

TEST(Laps, PiecesThatCoverAListHaveEachPlaceOnceAndInOrder) {
  std::mt19937 random{1};
  for (int trial = 0; trial < 2000; ++trial) {
    auto const size = static_cast<std::uint32_t>(1 + random() % 300);
    auto const n_laps = static_cast<std::uint32_t>(1 + random() % 40);
    std::vector<std::uint32_t> places;
    for (std::uint32_t begin = 0, end = 0; begin < size; begin = end) {
      end = std::min<std::uint32_t>(size, begin + 1 + random() % 120);
      Laps const laps{size, begin, end, n_laps};
      for (std::uint32_t i = 0; i < laps.Count(); ++i) places.push_back(laps[i]);
      ASSERT_TRUE(std::is_sorted(places.end() - laps.Count(), places.end()));
    }
    std::vector<std::uint32_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::sort(places);
    ASSERT_EQ(places, all);
  }
}

TEST(Laps, ALargePieceIsExactWithTheFewestLaps) {
  constexpr std::uint32_t kSize = (1U << 31) - 1;
  for (std::uint32_t const piece : {70'001U, 8'000'003U, 400'000'000U}) {
    auto const n_laps = Laps::Fewest(piece);
    auto const share = piece / n_laps;
    Laps const laps{kSize, 0, piece, n_laps};
    ASSERT_EQ(laps.Count(), share * n_laps);
    auto const last_lap = (n_laps - 1) * (kSize / n_laps);
    EXPECT_EQ(laps[laps.Count() - share], last_lap);
    EXPECT_EQ(laps[laps.Count() - share - 1], last_lap - kSize / n_laps + share - 1);
  }
}

}  // namespace
}  // namespace shardwood::test

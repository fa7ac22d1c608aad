// The upper bound that lets the split search skip exact gains.
#include "tree/split/gain_bound.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "tree/split/gain.h"

namespace shardwood::test {
namespace {

// The threshold for a split's own gain must never prune it, and that for a slightly higher gain
// mostly should.
void CheckBound(TreeRules rules, bool has_monotone) {
  std::mt19937_64 random{3};
  auto const between = [&](int low, int high) {
    return std::uniform_int_distribution{low, high}(random);
  };
  auto const units = [&] { return static_cast<std::int64_t>(random() >> between(2, 63)) + 1; };
  int n_legal = 0;
  int n_tight = 0;
  for (int draw = 0; draw < 200'000; ++draw) {
    auto const grad_shift = between(-20, 90);
    auto const hess_shift = between(-20, 90);
    FixedPointScale const scale{{PowerOfTwo(grad_shift), PowerOfTwo(hess_shift)},
                                {PowerOfTwo(-grad_shift), PowerOfTwo(-hess_shift)},
                                true,
                                true};
    SplitParams const params{.lambda = static_cast<float>(between(0, 2)),
                             .alpha = draw % 8 == 0 ? 0.5F : 0,
                             .min_child_weight = static_cast<float>(between(0, 1)),
                             .rules = rules};
    GradientSum const left{units(), units()};
    GradientSum const right{draw % 2 == 0 ? units() : -units(), units()};
    auto const total = scale.FromUnits(left + right);
    auto score = Score(params, total, Weight(params, total));
    if (!rules.double_scores) score = static_cast<float>(score);
    constexpr auto kLargest = std::numeric_limits<float>::max();
    auto const gain = ScalarGain(params, scale.FromUnits(left), scale.FromUnits(right), score,
                                 {has_monotone, 0, {-kLargest, kLargest}});
    if (!std::isfinite(gain)) continue;
    GainUpperBound const upper_bound{params, scale, left + right, score};
    ASSERT_GE(upper_bound.Of(left), upper_bound.PruneThreshold(gain)) << draw;
    ++n_legal;
    n_tight +=
        upper_bound.Of(left) < upper_bound.PruneThreshold(gain + 1e-3 * (std::abs(gain) + score))
            ? 1
            : 0;
  }
  EXPECT_GT(n_tight, n_legal / 2);
  EXPECT_GT(n_legal, 50'000);
}

TEST(GainUpperBound, RulesOutOnlySplitsThatGainLess) { CheckBound({}, false); }

TEST(GainUpperBound, HoldsForScoresInDoublePrecision) {
  for (bool const has_monotone : {false, true}) CheckBound({.double_scores = true}, has_monotone);
}

}  // namespace
}  // namespace shardwood::test

#include "tree/ceiling.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tree/gain.h"

namespace shardwood::test {
namespace {

// A split must never be ruled out by a goal that it reaches, and mostly by one just beyond it.
TEST(Ceiling, RulesOutOnlySplitsThatGainLess) {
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
    Scale const scale{{PowerOfTwo(grad_shift), PowerOfTwo(hess_shift)},
                      {PowerOfTwo(-grad_shift), PowerOfTwo(-hess_shift)},
                      true,
                      true};
    SplitParams const params{.lambda = static_cast<float>(between(0, 2)),
                             .alpha = draw % 8 == 0 ? 0.5F : 0,
                             .min_child_weight = static_cast<float>(between(0, 1))};
    Sum const left{units(), units()};
    Sum const right{draw % 2 == 0 ? units() : -units(), units()};
    auto const score_of = [&](Sum sum) {
      auto const real = scale.FromUnits(sum);
      return static_cast<float>(Score(params, real, Weight(params, real)));
    };
    auto const score = score_of(left + right);
    auto const gain = score_of(left) + score_of(right) - score;
    if (!IsLegalChild(params, scale.FromUnits(left).hess) ||
        !IsLegalChild(params, scale.FromUnits(right).hess) || !std::isfinite(gain)) {
      continue;
    }
    Ceiling const ceiling{params, scale, left + right, score};
    ASSERT_GE(ceiling.Of(left), ceiling.Goal(gain)) << draw;
    ++n_legal;
    n_tight += ceiling.Of(left) < ceiling.Goal(gain + 1e-3 * (std::abs(gain) + score)) ? 1 : 0;
  }
  EXPECT_GT(n_tight, n_legal / 2);
  EXPECT_GT(n_legal, 50'000);
}

}  // namespace
}  // namespace shardwood::test

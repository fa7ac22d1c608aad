// The sums of objective/sum.h are accurate, and have the same bits in any order and placement.
#include <algorithm>
#include <cmath>
#include <random>

#include "data/layout/column.h"
#include "objective/sum.h"
#include "support.h"

namespace shardwood::test {
namespace {

struct ReadTerm {
  double const* values;

  SHARDWOOD_HD Terms<1> operator()(std::size_t row, std::size_t) const { return {values[row]}; }
};

double SumIn(LayoutPtr const& layout, std::vector<double> const& values) {
  auto const column = Column<double>::FromHost(layout, values, 1);
  return SumOverRows<1>(Comm(), *layout, 1,
                        [&](int rank) { return ReadTerm{column.On(rank)}; })[0][0];
}

class ReproducibleSumTest : public OnEachPlacement {
 protected:
  static double SumOf(std::vector<double> const& values) {
    return SumIn(Lay(values.size()), values);
  }
};

TEST_P(ReproducibleSumTest, IsPreciseAndTheSameInAnyOrder) {
  std::mt19937_64 random{3};  // NOLINT(bugprone-random-generator-seed)
  for (int const spread : {1, 40, 500}) {
    std::vector<double> values(20'000);
    long double exact = 0;
    long double magnitude = 0;
    for (auto& value : values) {
      value = std::ldexp(std::normal_distribution{}(random),
                         std::uniform_int_distribution{-spread, spread}(random));
      exact += value;
      magnitude += std::fabs(value);
    }
    auto const expected = SumIn(Reference(values.size()), values);
    EXPECT_LE(std::fabs(expected - exact), 1e-15 * magnitude);
    std::shuffle(values.begin(), values.end(), random);
    EXPECT_EQ(SumOf(values), expected);
    std::sort(values.begin(), values.end());
    EXPECT_EQ(SumOf(values), expected);
  }
}

TEST_P(ReproducibleSumTest, KeepsWhatLargeTermsWouldRoundAway) {
  EXPECT_EQ(SumOf({0x1p60, 1, -0x1p60}), 1);
  EXPECT_EQ(SumOf({1.5e308, -1e308}), 1.5e308 - 1e308);
  EXPECT_EQ(SumOf({1e-280, 1e-280}), 2e-280);
  EXPECT_EQ(SumOf({}), 0);
}

TEST_P(ReproducibleSumTest, FollowsIeeeBeyondTheFiniteNumbers) {
  EXPECT_EQ(SumOf({1, kInfinity, 2}), kInfinity);
  EXPECT_EQ(SumOf({-kInfinity, 1, -kInfinity}), -kInfinity);
  EXPECT_TRUE(std::isnan(SumOf({kInfinity, 1, -kInfinity})));
  EXPECT_TRUE(std::isnan(SumOf({1, 2, kMissing})));
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(ReproducibleSumTest);

}  // namespace
}  // namespace shardwood::test

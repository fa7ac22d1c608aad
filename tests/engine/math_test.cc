#include "runtime/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "objective/functions.h"

namespace shardwood::test {
namespace {

/// Calls `visit` on seeded values from `low` to `high`.
template <typename T, typename Visit>
void Sweep(T low, T high, Visit const& visit) {
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed)
  std::uniform_real_distribution<T> uniform{low, high};
  for (int i = 0; i < 50'000; ++i) visit(uniform(random));
}

/// The largest error of `ours` from `low` to `high`, in units in the last place.
template <typename T, typename Ours, typename Exact>
double WorstUlps(T low, T high, Ours const& ours, Exact const& exact) {
  long double worst = 0;
  Sweep(low, high, [&](T x) {
    long double const expected = exact(static_cast<long double>(x));
    auto const size = std::fabs(static_cast<T>(expected));
    auto const unit = std::nextafter(size, std::numeric_limits<T>::infinity()) - size;
    auto const error = std::fabs(ours(x) - expected) / unit;
    if (!(error <= worst)) worst = std::isnan(error) ? kInfinity : error;
  });
  return static_cast<double>(worst);
}

TEST(Math, ExpAndLogAreWithinTwoUnits) {
  EXPECT_LE(WorstUlps(-745.0, 709.7, Exp, expl), 2);
  EXPECT_LE(WorstUlps(-1.0, 1.0, Exp, expl), 2);
  for (double const high : {1e-310, 1e-5, 1.0, 2.0, 1e5, 1.7e308}) {
    EXPECT_LE(WorstUlps(high / 8, high, Log, logl), 2) << high;
  }
}

TEST(Math, QuickExpIsWithinOneUnit) {
  EXPECT_LE(WorstUlps(-104.0F, 88.7F, QuickExp, expl), 1);
  EXPECT_LE(WorstUlps(-1.0F, 1.0F, QuickExp, expl), 1);
}

TEST(Math, CompositeFunctionsKeepTheirPrecision) {
  for (float const size : {1e-6F, 1.0F, 80.0F}) {
    EXPECT_LE(WorstUlps(-size, size, Tanh, tanhl), 3);
    EXPECT_LE(WorstUlps(-size, size, Sigmoid, [](auto x) { return 1 / (1 + expl(-x)); }), 3);
    EXPECT_LE(WorstUlps(-size, size, SoftPlus, [](auto x) { return log1pl(expl(x)); }), 2);
  }
  for (double const size : {1e-18, 1e-9, 1.0}) EXPECT_LE(WorstUlps(-size, size, Log1p, log1pl), 4);
}

TEST(Math, LogGammaAndNormalTailMatchTheLibrary) {
  for (double const high : {20.0, 1e9}) {
    Sweep(1e-3, high, [](double x) {
      ASSERT_NEAR(LogGamma(x), std::lgamma(x), 1e-13 * (1 + std::fabs(std::lgamma(x)))) << x;
    });
  }
  Sweep(-10.0, 36.0, [](double z) {
    auto const exact = static_cast<double>(erfcl(z / sqrtl(2)) / 2);
    ASSERT_NEAR(NormalTail(z), exact, 1e-12 * exact) << z;
  });
}

TEST(Math, EndsOfTheRanges) {
  constexpr auto kHuge = std::numeric_limits<float>::infinity();
  EXPECT_EQ(Exp(0), 1);
  EXPECT_EQ(Exp(kInfinity), kInfinity);
  EXPECT_EQ(Exp(-kInfinity), 0);
  EXPECT_EQ(Log(1), 0);
  EXPECT_EQ(Log(0), -kInfinity);
  EXPECT_EQ(Log(kInfinity), kInfinity);
  EXPECT_EQ(QuickExp(0), 1);
  EXPECT_EQ(QuickExp(88.8F), kHuge);
  EXPECT_EQ(QuickExp(kHuge), kHuge);
  EXPECT_EQ(QuickExp(-kHuge), 0);
  EXPECT_EQ(Sigmoid(0), 0.5F);
  EXPECT_EQ(Sigmoid(kHuge), 1);
  EXPECT_GT(Sigmoid(-kHuge), 0);
  EXPECT_EQ(Tanh(-kHuge), -1);
  EXPECT_EQ(NormalTail(kInfinity), 0);
  EXPECT_EQ(NormalTail(-kInfinity), 1);
  for (double const result : {Exp(kMissing), Log(kMissing), Log(-1), Log1p(-2), LogGamma(kMissing),
                              double{QuickExp(kMissing)}, double{Sigmoid(kMissing)}}) {
    EXPECT_TRUE(std::isnan(result));
  }
}

TEST(Math, OrderedBitsSortAsTheirFloats) {
  float previous = -std::numeric_limits<float>::infinity();
  for (float const value : {-3e38F, -1.0F, -1e-45F, 0.0F, 1e-45F, 1.0F, 3e38F}) {
    EXPECT_LT(OrderedBits(previous), OrderedBits(value));
    EXPECT_EQ(FromOrderedBits(OrderedBits(value)), value);
    previous = value;
  }
  EXPECT_EQ(OrderedBits(-0.0F), OrderedBits(0.0F));
}

}  // namespace
}  // namespace shardwood::test

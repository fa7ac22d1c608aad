// Random projections of the gradients, for `multi_projection_ratio`.
#include <array>
#include <numeric>

#include "tree/sampling/projection.h"
#include "tree_support.h"

namespace shardwood::test {
namespace {

TEST(RandomBasis, IsOrthonormal) {
  constexpr std::size_t kTargets = 40;
  auto const basis = RandomBasis(kTargets, kTargets - 1, RandomKey::ForRound(0, 0));
  for (std::size_t a = 0; a < basis.size(); a += kTargets) {
    for (std::size_t b = 0; b < basis.size(); b += kTargets) {
      auto const dot = std::inner_product(&basis[a], &basis[a] + kTargets, &basis[b], 0.0);
      EXPECT_NEAR(dot, a == b ? 1 : 0, 1e-14);
    }
  }
}

// Each coordinate of a random direction in three dimensions is uniform on [-1, 1].
TEST(RandomBasis, FavoursNoDirectionOverTheRounds) {
  constexpr int kRounds = 20'000;
  std::vector<std::array<int, 8>> counts(6);
  for (int round = 0; round < kRounds; ++round) {
    auto const basis = RandomBasis(3, 2, RandomKey::ForRound(7, round));
    for (std::size_t i = 0; i < basis.size(); ++i) {
      ++counts[i].at(static_cast<std::size_t>(4 * (basis[i] + 1)));
    }
  }
  for (auto const& coordinate : counts) {
    for (auto const count : coordinate) EXPECT_NEAR(count, kRounds / 8.0, 200);
  }
}

class ProjectionTest : public OnEachPlacement {};

TEST_P(ProjectionTest, EveryRowGetsTheBitsOfThePlainFormula) {
  constexpr std::size_t kRows = 300;
  constexpr std::size_t kTargets = 11;
  auto const planes = RandomGradients(kRows, kTargets, 2);
  Gradients full{Place(Context(), GetParam(), kRows, 1, {}, Footprint{}), 1, kTargets};
  for (std::size_t target = 0; target < kTargets; ++target) full.Upload(planes[target], target);

  auto const key = RandomKey::ForRound(1, 2);
  Gradients projected;
  for (std::size_t const n_components : {1, 4, 9}) {
    ProjectGradients({&full, 0, kTargets}, n_components, key, &projected);
    auto const basis = RandomBasis(kTargets, n_components, key);
    for (std::size_t component = 0; component < n_components; ++component) {
      auto const actual = projected.ToHost(component);
      for (std::size_t row = 0; row < kRows; ++row) {
        RealGradientSum sum{0, 0};
        for (std::size_t target = 0; target < kTargets; ++target) {
          auto const share = basis[component * kTargets + target];
          sum.grad += share * planes[target][row].grad;
          sum.hess += share * share * planes[target][row].hess;
        }
        ASSERT_EQ(actual[row].grad, static_cast<float>(sum.grad));
        ASSERT_EQ(actual[row].hess, static_cast<float>(sum.hess));
      }
    }
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(ProjectionTest);

}  // namespace
}  // namespace shardwood::test

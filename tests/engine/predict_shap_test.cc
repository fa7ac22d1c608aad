// Checks SHAP values against their definition, and that every placement gives the same bits.
#include <numeric>

#include "predict_support.h"

namespace shardwood::test {
namespace {

/// The expected value of a subtree's `output` if only the features in the bit set `known` are
/// known.
double Expect(RandomForest const& forest, std::size_t tree, int id, std::size_t output,
              float const* row, unsigned known) {
  auto const& nodes = forest.trees[tree];
  auto const& node = nodes[id];
  if (node.left == -1) {
    auto const* value = forest.ValueOf(tree, id, output);
    return value != nullptr ? *value : 0;
  }
  double left = node.cover > 0 ? double{nodes[node.left].cover} / node.cover : 0.5;
  if ((known >> node.feature & 1) != 0) left = RandomForest::GoesLeft(node, row[node.feature]);
  return left * Expect(forest, tree, node.left, output, row, known) +
         (1 - left) * Expect(forest, tree, node.right, output, row, known);
}

/// The game whose Shapley values are wanted: one worth for each set of features.
std::vector<double> Game(RandomForest const& forest, std::size_t output, float const* row) {
  std::vector<double> worths(1U << forest.recipe.n_features);
  for (unsigned known = 0; known < worths.size(); ++known) {
    for (std::uint32_t tree = 0; tree < forest.range.end; ++tree) {
      worths[known] += forest.range.Weight(tree) * Expect(forest, tree, 0, output, row, known);
    }
  }
  return worths;
}

/// Computed from the definitions: the Shapley value if `i` is `j`, and otherwise half the
/// interaction index.
double Shapley(std::vector<double> const& worths, unsigned i, unsigned j) {
  auto const a = 1U << i;
  auto const b = 1U << j;
  auto const others = std::countr_zero(worths.size()) - std::popcount(a | b);
  double sum = 0;
  for (unsigned set = 0; set < worths.size(); ++set) {
    if ((set & (a | b)) != 0) continue;
    auto const size = std::popcount(set);
    sum += std::beta(size + 1, others - size + 1) *
           (i == j ? worths[set | a] - worths[set]
                   : (worths[set | a | b] - worths[set | a] - worths[set | b] + worths[set]) / 2);
  }
  return sum;
}

std::vector<ForestRecipe> const kRecipes{
    {.n_trees = 3, .depth = 0},
    {.n_features = 1, .n_trees = 3},
    {.n_features = 4, .n_trees = 5, .depth = 7, .categories = true, .weights = true},
    {.n_features = 5, .n_outputs = 3, .n_trees = 5},
    {.n_features = 5, .n_outputs = 2, .n_trees = 3, .vectors = true},
    {.n_features = 11, .n_trees = 2, .depth = 60, .stop = 0, .chain = true}};

class Shap : public OnEachPlacement {};
SHARDWOOD_TEST_ON_EACH_PLACEMENT(Shap);

TEST(ShapValues, MeetTheirDefinition) {
  constexpr std::size_t kRows = 5;
  constexpr double kTolerance = 5e-6;
  auto const cpu = Place(Context(), {.n_gpus = 0}, kRows, 1);
  unsigned seed = 0;
  for (auto const& recipe : kRecipes) {
    SCOPED_TRACE(++seed);
    RandomForest forest{recipe, seed};
    auto const n = recipe.n_features;
    auto const rows = forest.Rows(kRows);
    auto const singles = RunDense(forest.model.Shap(forest.range, false), cpu, rows);
    auto const pairs = RunDense(forest.model.Shap(forest.range, true), cpu, rows);
    for (std::size_t block = 0; block < kRows * recipe.n_outputs; ++block) {
      auto const output = block % recipe.n_outputs;
      auto const worths = Game(forest, output, &rows[block / recipe.n_outputs * n]);
      EXPECT_NEAR(forest.model.Expectations(forest.range)[output], worths[0], kTolerance);
      for (unsigned i = 0; i < n; ++i) {
        auto const* line = &pairs[(block * (n + 1) + i) * (n + 1)];
        EXPECT_NEAR(singles[block * (n + 1) + i], Shapley(worths, i, i), kTolerance);
        EXPECT_NEAR(std::accumulate(line, line + n + 1, 0.0), Shapley(worths, i, i), kTolerance);
        for (unsigned j = 0; j < n; ++j) {
          if (i != j) {
            EXPECT_NEAR(line[j], Shapley(worths, i, j), kTolerance);
          }
        }
      }
    }
  }
}

TEST_P(Shap, HasTheSameBitsEverywhere) {
  unsigned seed = 0;
  for (auto const& recipe : kRecipes) {
    SCOPED_TRACE(++seed);
    RandomForest forest{recipe, seed};
    for (std::size_t const n_rows : {1, 301}) {
      auto const rows = forest.Rows(n_rows);
      for (bool const interactions : {false, true}) {
        std::vector jobs{forest.model.Shap(forest.range, interactions)};
        if (!recipe.vectors)
          jobs.push_back(forest.model.ApproxContribs(forest.range, interactions));
        for (auto const& job : jobs) {
          EXPECT_TRUE(SameBits(RunDense(job, Lay(n_rows), rows, 7),
                               RunDense(job, Reference(n_rows), rows)));
        }
      }
    }
  }
}

TEST_P(Shap, AddsUpOnPathsOfHundredsOfFeatures) {
  RandomForest forest{{.n_features = 300, .n_trees = 1, .depth = 400, .stop = 0, .chain = true}, 9};
  auto const rows = forest.Rows(9);
  auto const margins = forest.Margins(rows, std::vector<float>(9));
  auto const bias = forest.model.Expectations(forest.range)[0];
  for (auto const& job :
       {forest.model.Shap(forest.range, false), forest.model.ApproxContribs(forest.range, false)}) {
    auto const values = RunDense(job, Lay(9), rows);
    for (std::size_t row = 0; row < 9; ++row) {
      auto const* own = &values[row * 301];
      EXPECT_NEAR(std::accumulate(own, own + 301, bias), margins[row], 1e-5);
    }
  }
}

}  // namespace
}  // namespace shardwood::test

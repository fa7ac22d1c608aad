#include "predict/shap/shap_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <span>
#include <unordered_map>
#include <utility>

#include "runtime/error.h"

namespace shardwood::predict {
namespace {

struct Point {
  float t;
  float weight;
};

/// The `n` points and weights of Gauss-Legendre quadrature on [0, 1]. The points are the roots of
/// the Legendre polynomial of degree `n`, found by Newton's method and mapped from [-1, 1].
std::vector<Point> GaussLegendre(int n) {
  std::vector<Point> rule;
  for (int root = 0; root < n; ++root) {
    double x = std::cos(std::numbers::pi * (4 * root + 3) / (4 * n + 2));
    double slope = 0;
    for (int iteration = 0; iteration < 8; ++iteration) {
      // Bonnet's recurrence leaves the polynomial of degree n in `value`, and n - 1 in `lower`.
      double value = 1;
      double lower = 0;
      for (int degree = 0; degree < n; ++degree) {
        lower =
            std::exchange(value, ((2 * degree + 1) * x * value - degree * lower) / (degree + 1));
      }
      slope = n * (lower - x * value) / (1 - x * x);
      x -= value / slope;
    }
    rule.push_back(
        {static_cast<float>((1 - x) / 2), static_cast<float>(1 / ((1 - x * x) * slope * slope))});
  }
  return rule;
}

/// The part of a split's cover that goes to the child on `side`. It divides by the sum of the
/// children's covers, not by the split's own cover, which may differ. The two fractions then always
/// add up to 1, and so the contributions add up to the margin.
double Fraction(Forest const& forest, Node const& split, std::uint32_t side) {
  double const both = double{forest.covers[split.left]} + forest.covers[split.left + 1];
  return both > 0 ? forest.covers[split.left + side] / both : 0.5;
}

std::span<float const> ValuesOf(Forest const& forest, std::uint32_t tree, Node const& leaf) {
  if (forest.trees[tree].output != Tree::kAllOutputs) return {&leaf.value, 1};
  auto const vector_index = std::size_t{std::bit_cast<std::uint32_t>(leaf.value)};
  return {&forest.leaf_vectors[vector_index * forest.n_outputs], forest.n_outputs};
}

void CheckExplainable(Forest const& forest, std::uint32_t tree) {
  auto const nodes = forest.NodesOf(tree);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto const cover = forest.covers[forest.trees[tree].root + i];
    if (i > 0 && !(cover >= 0 && std::isfinite(cover))) {
      Fail("SHAP values need finite covers that are not negative, but tree ", tree,
           " has a sum_hessian of ", cover, ".");
    }
    if (!nodes[i].IsLeaf()) continue;
    for (auto const value : ValuesOf(forest, tree, nodes[i])) {
      if (!std::isfinite(value)) {
        Fail("SHAP values need finite leaves, but tree ", tree, " has one of ", value, ".");
      }
    }
  }
}

}  // namespace

void ShapPlan::Extend(Forest const& forest) {
  for (auto tree = static_cast<std::uint32_t>(summaries_.size()); tree < forest.trees.size();
       ++tree) {
    CheckExplainable(forest, tree);
    Summary summary;
    AppendMeans(forest, tree, &summary);
    AppendSteps(forest, tree, &summary);
    summaries_.push_back(std::move(summary));
  }
}

void ShapPlan::AppendMeans(Forest const& forest, std::uint32_t tree, Summary* summary) {
  auto const nodes = forest.NodesOf(tree);
  auto const root = forest.trees[tree].root;
  auto const width = ValuesOf(forest, tree, nodes.back()).size();
  std::vector<double> means(nodes.size());
  for (std::size_t k = 0; k < width; ++k) {
    // Children come after their parent, so going backwards finds their means ready.
    for (auto i = nodes.size(); i-- > 0;) {
      auto const& node = nodes[i];
      means[i] = node.IsLeaf() ? ValuesOf(forest, tree, node)[k]
                               : Fraction(forest, node, 0) * means[node.left - root] +
                                     Fraction(forest, node, 1) * means[node.left - root + 1];
      summary->largest_leaf = std::max(summary->largest_leaf, std::abs(means[i]));
    }
    summary->expectations.push_back(means[0]);
  }
  means_.values.resize(root + nodes.size());
  std::ranges::copy(means, means_.values.begin() + root);
}

/// Records a depth-first traversal. `node` is the current split, and `side` is the child to visit
/// next, or 2 when both are done.
void ShapPlan::AppendSteps(Forest const& forest, std::uint32_t tree, Summary* summary) {
  auto& steps = steps_.values;
  summary->first_step = steps.size();
  std::vector<Step> path;  // The steps down from the root to `node`.
  // For each feature on the path, the depth of its lowest split.
  std::unordered_map<std::uint32_t, std::int32_t> last_levels;
  auto node = forest.trees[tree].root;
  for (std::uint8_t side = 0; !forest.nodes[node].IsLeaf() && (side < 2 || !path.empty());) {
    auto const& split = forest.nodes[node];
    if (side == 2) {
      auto up = path.back();
      path.pop_back();
      up.kind = Step::kUp;
      steps.push_back(up);
      node = up.split;
      side = up.side + 1;
      last_levels[forest.nodes[node].feature] = up.earlier;
      if (up.earlier < 0) last_levels.erase(forest.nodes[node].feature);
      continue;
    }
    auto const found = last_levels.find(split.feature);
    auto const earlier = found != last_levels.end() ? found->second : -1;
    auto const earlier_share = earlier >= 0 ? path[earlier].share : 1.0F;
    auto const fraction = static_cast<float>(Fraction(forest, split, side));
    bool const reaches_leaf = forest.nodes[split.left + side].IsLeaf();
    steps.push_back({node, static_cast<std::uint32_t>(path.size()), earlier, fraction,
                     earlier_share * fraction, earlier_share, side,
                     reaches_leaf ? Step::kLeaf : Step::kDown});
    summary->max_path_features =
        std::max<std::uint32_t>(summary->max_path_features, last_levels.size() + (earlier < 0));
    if (reaches_leaf) {
      ++side;
      continue;
    }
    last_levels[split.feature] = static_cast<std::int32_t>(path.size());
    path.push_back(steps.back());
    node = split.left + std::exchange(side, 0);
  }
  summary->end_step = steps.size();
}

TraversalList ShapPlan::TraversalsOf(Forest const& forest, TreeRange const& range) const {
  // Choose the fixed-point scale. `bound` is the most that the trees can add to a margin, and is
  // scaled to just under 2^kBits. No term and no sum exceeds a small multiple of it, for which an
  // int64 has 13 bits to spare.
  constexpr int kBits = 50;
  double bound = 0;
  for (auto tree = range.begin; tree < range.end; ++tree) {
    bound += std::abs(range.Weight(tree)) * summaries_[tree].largest_leaf;
  }
  if (!std::isfinite(bound)) Fail("SHAP values need finite dropout weights.");
  TraversalList traversals;
  if (bound > 0) traversals.unit = std::ldexp(1.0, std::ilogb(bound) + 1 - kBits);

  std::map<int, std::vector<Point>> rules;
  for (auto tree = range.begin; tree < range.end; ++tree) {
    auto const& summary = summaries_[tree];
    // Half as many points as a path has features, rounded up to whole traversals.
    auto const n_points =
        static_cast<int>(DivRoundUp(summary.max_path_features, 2 * kPoints)) * kPoints;
    auto& rule = rules[n_points];
    if (rule.empty()) rule = GaussLegendre(n_points);
    auto const output = forest.trees[tree].output;
    bool const has_vectors = output == Tree::kAllOutputs;
    traversals.depth = std::max(traversals.depth, forest.shapes[tree].depth);
    for (std::uint32_t k = 0; k < summary.expectations.size(); ++k) {
      for (int first = 0; first < n_points; first += kPoints) {
        Traversal traversal{summary.first_step, summary.end_step,
                            range.Weight(tree) / traversals.unit, has_vectors ? k : output,
                            has_vectors};
        for (int q = 0; q < kPoints; ++q) {
          traversal.points[q] = rule[first + q].t;
          traversal.weights[q] = rule[first + q].weight;
        }
        traversals.list.push_back(traversal);
        traversals.n_steps += traversal.end_step - traversal.first_step;
      }
    }
  }
  return traversals;
}

std::vector<double> ShapPlan::Expectations(Forest const& forest, TreeRange const& range) const {
  std::vector<double> sums(forest.n_outputs);
  for (auto tree = range.begin; tree < range.end; ++tree) {
    auto const output = forest.trees[tree].output;
    auto* sum = &sums[output == Tree::kAllOutputs ? 0 : output];
    for (auto const mean : summaries_[tree].expectations) *sum++ += range.Weight(tree) * mean;
  }
  return sums;
}

}  // namespace shardwood::predict

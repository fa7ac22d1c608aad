// What SHAP values need to know of a forest, apart from any row.
//
// Let z be the share of the cover that a path's splits on one feature let through, and o be 1 if
// the row passes them all, and else 0. With F(t) = z + (o - z) t, a leaf of value v gives feature i
//
//     v * integral over [0, 1] of (o_i - z_i) * product of F_j(t) for the path's other features j.
//
// The integrand is a polynomial, so Gauss-Legendre quadrature with half as many points as the path
// has features is exact. One tour of a tree serves all its leaves: the product grows on the way
// down, and the leaves' terms are summed on the way up. See shap.cu.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "predict/forest/forest.h"
#include "predict/forest/mirror.h"

namespace shardwood::predict {

/// A tour serves this many quadrature points. A deep tree gets several.
constexpr int kPoints = 4;

/// A move of a tour along the edge from a split to one of its children.
struct alignas(16) Step {
  enum Kind : std::uint8_t { kDown = 1, kUp = 2, kLeaf = kDown | kUp };

  std::uint32_t split;
  std::uint32_t level;   ///< The split's depth.
  std::int32_t earlier;  ///< The level of the nearest split above on the same feature, or -1.
  float fraction;        ///< Of the split's cover that takes this edge.
  float share;           ///< The feature's z below this edge.
  float earlier_share;   ///< And above it.
  std::uint8_t side;
  Kind kind;
};

/// The steps of one tree, for one output and some of the points.
struct Tour {
  std::size_t first_step;
  std::size_t end_step;
  double factor;  ///< From a leaf value to fixed point.
  std::uint32_t output;
  bool has_vectors;
  float points[kPoints];
  float weights[kPoints];
};

/// The tours of some trees.
struct Tours {
  std::vector<Tour> list;
  double unit = 1;  ///< What 1 stands for in fixed point.
  std::uint32_t depth = 0;
  std::size_t n_steps = 0;
};

class ShapPlan {
 public:
  /// Catches up with `forest`. Throws for a cover or a leaf that SHAP values are undefined for.
  void Extend(Forest const& forest);

  [[nodiscard]] Tours ToursOf(Forest const& forest, TreeRange const& range) const;
  /// For each output, the trees' mean over the covers.
  [[nodiscard]] std::vector<double> Expectations(Forest const& forest,
                                                 TreeRange const& range) const;

  [[nodiscard]] Step const* StepsOn(Stream& stream) const { return steps_.On(stream); }
  /// For each node of a scalar tree, the mean of the leaves below it.
  [[nodiscard]] float const* MeansOn(Stream& stream) const { return means_.On(stream); }

 private:
  struct Summary {
    std::size_t first_step = 0;
    std::size_t end_step = 0;
    std::uint32_t most_features = 0;  ///< On one path.
    double largest_leaf = 0;
    std::vector<double> expectations;  ///< One for each value of a leaf.
  };

  void AppendMeans(Forest const& forest, std::uint32_t tree, Summary* summary);
  void AppendSteps(Forest const& forest, std::uint32_t tree, Summary* summary);

  std::vector<Summary> summaries_;
  Mirrored<Step> steps_;
  Mirrored<float> means_;
};

}  // namespace shardwood::predict

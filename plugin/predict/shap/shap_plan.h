// The part of computing SHAP values that depends on the forest alone, and not on any row.
//
// Take the path from the root to a leaf of value v, and a feature j that the path splits on.
// - z_j is the share of the cover that the path's splits on j let through (TreeSHAP's "zero
//   fraction").
// - o_j is 1 if the row follows the path at all those splits, and otherwise 0 ("one fraction").
//
// With F_j(t) = z_j + (o_j - z_j) t, the leaf contributes this to the SHAP value of feature i:
//
//     v * integral over [0, 1] of (o_i - z_i) * product of F_j(t) for the path's other features j.
//
// The integrand is a polynomial, so Gauss-Legendre quadrature is exact if it has half as many
// points as the path has features. One depth-first traversal of a tree serves all its leaves: the
// product is built up on the way down, and the leaves' terms are summed on the way up. The plan
// lists the steps of each traversal, and shap.cu takes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "predict/forest/forest.h"
#include "predict/forest/replicas.h"

namespace shardwood::predict {

/// One traversal evaluates this many quadrature points. A tree that needs more is traversed again.
constexpr int kPoints = 4;

/// One move of a traversal along the edge between a split and one of its children.
struct alignas(16) Step {
  /// An edge to another split has a step down and, later, a step up. An edge to a leaf has one step
  /// that does both.
  enum Kind : std::uint8_t { kDown = 1, kUp = 2, kLeaf = kDown | kUp };

  std::uint32_t split;   ///< Index in the forest's nodes.
  std::uint32_t level;   ///< The split's depth.
  std::int32_t earlier;  ///< The depth of the nearest split above on the same feature, or -1.
  float fraction;        ///< The part of the split's cover that takes this edge.
  float share;           ///< The feature's z, including this edge.
  float earlier_share;   ///< The feature's z before this edge.
  std::uint8_t side;     ///< 0 for the left child, and 1 for the right.
  Kind kind;
};

/// One pass over the steps of a tree, for one output and `kPoints` of its quadrature points.
struct Traversal {
  std::size_t first_step;
  std::size_t end_step;
  double factor;  ///< Applies the tree's weight to a leaf value and scales it to fixed point.
  std::uint32_t output;
  bool has_vectors;
  float points[kPoints];
  float weights[kPoints];  ///< The quadrature weights of `points`.
};

/// All traversals that a range of trees needs.
struct TraversalList {
  std::vector<Traversal> list;
  double unit = 1;          ///< The real value of 1 in the fixed-point sums.
  std::uint32_t depth = 0;  ///< Of the deepest tree.
  std::size_t n_steps = 0;  ///< In all traversals together.
};

/// The steps and the mean values of each tree of a forest. It grows with the forest.
class ShapPlan {
 public:
  /// Adds the trees that `forest` has gained since the last call. Throws if a cover is negative, or
  /// a cover or a leaf is not finite, because SHAP values are then undefined.
  void Extend(Forest const& forest);

  [[nodiscard]] TraversalList TraversalsOf(Forest const& forest, TreeRange const& range) const;
  /// For each output, the sum of the trees' expected values, with leaves weighted by their covers.
  [[nodiscard]] std::vector<double> Expectations(Forest const& forest,
                                                 TreeRange const& range) const;

  [[nodiscard]] Step const* StepsOn(Stream& stream) const { return steps_.On(stream); }
  /// For each node, the mean of the leaves below it, weighted by their covers. It is meaningful
  /// only in trees with scalar leaves.
  [[nodiscard]] float const* MeansOn(Stream& stream) const { return means_.On(stream); }

 private:
  struct Summary {
    std::size_t first_step = 0;
    std::size_t end_step = 0;
    std::uint32_t max_path_features = 0;  ///< The most distinct features on any one path.
    double largest_leaf = 0;              ///< In magnitude.
    std::vector<double> expectations;     ///< The root's mean, for each value that a leaf has.
  };

  void AppendMeans(Forest const& forest, std::uint32_t tree, Summary* summary);
  void AppendSteps(Forest const& forest, std::uint32_t tree, Summary* summary);

  std::vector<Summary> summaries_;
  ReplicatedVector<Step> steps_;
  ReplicatedVector<float> means_;
};

}  // namespace shardwood::predict

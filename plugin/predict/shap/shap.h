// SHAP contributions and interactions: XGBoost's pred_contribs, pred_interactions and
// approx_contribs. The functions queue their work on `stream`, which must be current.
//
// A row's result is [output][feature], or [output][feature][feature] for interactions. Each feature
// axis has one more entry at its end for the bias, which these functions leave at 0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/raw.h"
#include "predict/forest/linked.h"
#include "predict/shap/shap_plan.h"

namespace shardwood::predict {

/// How many values the result has for one output of one row.
SHARDWOOD_HD inline std::size_t ShapValuesPerOutput(std::size_t n_features, bool interactions) {
  return (n_features + 1) * (interactions ? n_features + 1 : 1);
}

/// Queues setting the results of `n_rows` rows to 0.
inline void ZeroShapValues(Stream& stream, ForestView const& forest, std::size_t n_rows,
                           bool interactions, float* out) {
  auto const row_size = forest.n_outputs * ShapValuesPerOutput(forest.n_features, interactions);
  stream.Fill(out, 0, n_rows * row_size * sizeof(float));
}

/// A `TraversalList` and the arrays that it refers to, in one device's memory.
struct ShapView {
  ForestView forest;
  Step const* steps;
  Traversal const* traversals;
  std::size_t n_traversals;
  std::uint32_t depth;
  double unit;
};

/// Writes exact SHAP values to `out`. As scratch memory it needs a few times the size of `out`, and
/// stacks for the traversals, whose total size is capped.
void ComputeShap(Stream& stream, ShapView const& model, RawView const& rows, bool interactions,
                 float* out);

/// Writes approximate contributions (Saabas's method) to `out`, for trees with scalar leaves. Each
/// split on a row's path credits its feature with the difference between the mean of the child and
/// its own. `means` is `ShapPlan::MeansOn`. The method finds no interactions: with `interactions`,
/// the contributions are the diagonal and the rest is 0.
void ComputeApproxContribs(Stream& stream, LinkedView const& trees, float const* means,
                           RawView const& rows, bool interactions, float* out);

}  // namespace shardwood::predict

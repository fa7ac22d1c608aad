// Contributions and interactions. The functions queue their work on `stream`, which must be
// current.
//
// A row's result is [output][feature], or [output][feature][feature] for interactions. Each feature
// axis ends with an extra place for the bias, which is left at 0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/raw.h"
#include "predict/forest/linked.h"
#include "predict/shap/shap_plan.h"

namespace shardwood::predict {

/// How many values one output of one row has.
SHARDWOOD_HD inline std::size_t ExplanationSize(std::size_t n_features, bool interactions) {
  return (n_features + 1) * (interactions ? n_features + 1 : 1);
}

/// `Tours` on a device.
struct ShapView {
  ForestView forest;
  Step const* steps;
  Tour const* tours;
  std::size_t n_tours;
  std::uint32_t depth;
  double unit;
};

/// Exact SHAP values. Needs a few times the size of `out`, and a bounded stack, as scratch memory.
void Explain(Stream& stream, ShapView const& model, RawView const& rows, bool interactions,
             float* out);

/// Credits each split on a row's way with the change of the mean that it makes, for scalar trees.
/// This finds no interactions: with `interactions`, the contributions are the diagonal.
void ExplainRoughly(Stream& stream, LinkedView const& trees, float const* means,
                    RawView const& rows, bool interactions, float* out);

}  // namespace shardwood::predict

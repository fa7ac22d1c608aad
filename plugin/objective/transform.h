// Turns margins into predictions, as XGBoost's `PredTransform` and `EvalTransform` do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "data/layout/column.h"

namespace shardwood {

/// The function from margins to predictions. Statisticians call it the inverse link.
enum class Link : std::uint8_t {
  kIdentity,
  kSigmoid,
  kExp,
  kStep,  ///< 1 for a positive margin, and otherwise 0.
  kSoftmax,
  kArgMax,      ///< The index of the largest output.
  kSorted,      ///< Sorts a row's outputs, because quantiles must not cross.
  kExpectiles,  ///< Each output after the first gives the gap to the one before.
  kExpm1,       ///< exp(margin) - 1.
};

/// The link that `predict` applies. Throws for an unknown objective.
Link LinkOf(std::string_view objective_name);
/// The link that is applied before metrics. It differs for multi:softmax and survival:aft.
Link MetricLinkOf(std::string_view objective_name);

/// How many values a row's prediction has.
std::size_t PredictionWidth(Link link, std::size_t n_outputs);

/// Queues turning [row][output] `margins` into predictions. `stream` must be current, and both
/// arrays must be on its device. `out` may equal `margins` unless the link changes the width.
void Transform(Stream& stream, Link link, float const* margins, std::size_t n_rows,
               std::size_t n_outputs, float* out);

/// The same for all shards of a column.
[[nodiscard]] Column<float> Transform(Link link, Column<float> const& margins);

}  // namespace shardwood

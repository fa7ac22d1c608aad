// From margins to predictions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "data/layout/column.h"

namespace shardwood {

enum class Link : std::uint8_t {
  kIdentity,
  kSigmoid,
  kExp,
  kStep,
  kSoftmax,
  kArgMax,
  kSorted,      ///< Quantiles, which must not cross.
  kExpectiles,  ///< Each output after the first gives the gap to the one before.
  kExpm1,       ///< exp(margin) - 1.
};

/// What `predict` applies. Throws for an unknown objective.
Link LinkOf(std::string_view objective_name);
/// What the metrics see.
Link MetricLinkOf(std::string_view objective_name);

/// How many values a row's prediction has.
std::size_t PredictionWidth(Link link, std::size_t n_outputs);

/// Queues turning [row][output] `margins` into predictions. `stream` must be current, and hold
/// both arrays. `out` may equal `margins` if the width stays.
void Transform(Stream& stream, Link link, float const* margins, std::size_t n_rows,
               std::size_t n_outputs, float* out);

[[nodiscard]] Column<float> Transform(Link link, Column<float> const& margins);

}  // namespace shardwood

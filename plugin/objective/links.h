// The links of transform.h, as functions that a kernel can call.
#pragma once

#include <cstddef>

#include "objective/functions.h"
#include "objective/transform.h"

namespace shardwood {

/// For the links that take one value at a time.
template <Link kLink>
struct TransformValue {
  float const* margins;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    if constexpr (kLink == Link::kSigmoid) out[i] = Sigmoid(margins[i]);
    if constexpr (kLink == Link::kExp) out[i] = QuickExp(margins[i]);
    if constexpr (kLink == Link::kExpm1) out[i] = ClampedExpm1(margins[i]);
    if constexpr (kLink == Link::kStep) out[i] = margins[i] > 0 ? 1 : 0;
  }
};

/// For the links that need all outputs of a row.
struct TransformRow {
  Link link;
  float const* margins;
  std::size_t width;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const* from = margins + row * width;
    if (link == Link::kArgMax) {
      out[row] = static_cast<float>(ArgMax(from, width));
      return;
    }
    auto* const to = out + row * width;
    if (link == Link::kSoftmax) {
      Softmax const probability{from, width};
      for (std::size_t k = 0; k < width; ++k) to[k] = probability(from[k]);
    } else if (link == Link::kExpectiles) {
      to[0] = from[0];
      for (std::size_t k = 1; k < width; ++k) to[k] = to[k - 1] + ExpectileGap(from[k]);
    } else {
      for (std::size_t k = 0; k < width; ++k) {  // Insertion sort: quantiles seldom cross.
        float const value = from[k];
        auto index = k;
        for (; index > 0 && value < to[index - 1]; --index) to[index] = to[index - 1];
        to[index] = value;
      }
    }
  }
};

/// Turns the `n_outputs` margins of one row into its prediction.
SHARDWOOD_HD inline void ApplyLink(Link link, float const* margins, std::size_t n_outputs,
                                   float* out) {
  auto const to_each = [n_outputs](auto const& transform) {
    for (std::size_t k = 0; k < n_outputs; ++k) transform(k);
  };
  switch (link) {
    case Link::kIdentity:
      return to_each([=](std::size_t k) { out[k] = margins[k]; });
    case Link::kSigmoid:
      return to_each(TransformValue<Link::kSigmoid>{margins, out});
    case Link::kExp:
      return to_each(TransformValue<Link::kExp>{margins, out});
    case Link::kExpm1:
      return to_each(TransformValue<Link::kExpm1>{margins, out});
    case Link::kStep:
      return to_each(TransformValue<Link::kStep>{margins, out});
    default:
      return TransformRow{link, margins, n_outputs, out}(0);
  }
}

}  // namespace shardwood

// Gradients that depend only on one margin, its label and its weight. Only `.cu` files may include
// this.
#pragma once

#include <algorithm>
#include <cstddef>

#include "data/gradient.h"
#include "objective/labels.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace detail {

/// `kWeighted` is a template parameter so that the CPU's loop has no branch, and vectorises.
template <typename Rule, bool kWeighted>
struct PointwiseGradient {
  Rule rule;
  float const* margins;
  std::size_t margin_stride;
  float const* labels;
  std::size_t label_stride;
  float const* weights;
  GradientPair* out;

  [[nodiscard]] SHARDWOOD_HD GradientPair Of(std::size_t row) const {
    return rule(margins[row * margin_stride], labels[row * label_stride],
                kWeighted ? weights[row] : 1.0F);
  }
  SHARDWOOD_HD void operator()(std::size_t row) const { out[row] = Of(row); }
};

/// Neighbouring outputs in one launch. Their margins and labels share sectors of a GPU's memory,
/// which a launch for each would fetch again and again.
template <typename Body>
struct SeveralOutputs {
  static constexpr std::size_t kMost = 8;
  Body bodies[kMost];  ///< Those from `count` on repeat the last.
  std::size_t count;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    // All loads come before the first store, so that they are in flight together.
    GradientPair pairs[kMost];
#pragma unroll
    for (std::size_t k = 0; k < kMost; ++k) pairs[k] = bodies[k].Of(row);
#pragma unroll
    for (std::size_t k = 0; k < kMost; ++k) {
      if (k < count) bodies[k].out[row] = pairs[k];
    }
  }
};

}  // namespace detail

/// Queues computing `rule(margin, label, weight)`, a `GradientPair`, for every row and output.
/// `rule_of(output)` makes the rule. If a row has only one label, every output uses it.
template <typename RuleOf>
void QueuePointwise(Fields const& fields, Column<float> const& margins, RuleOf const& rule_of,
                    Gradients* out) {
  using Rule = decltype(rule_of(std::size_t{}));
  fields.layout->Devices().Run([&](int rank, Stream& stream) {
    auto const n_rows = fields.layout->RowsOn(rank);
    if (n_rows == 0) return;
    auto const n_labels = fields.labels.Width();
    auto const n_outputs = margins.Width();
    auto const queue = [&]<typename Body>(Body) {
      auto const body_of = [&](std::size_t output) {
        return Body{rule_of(output),
                    margins.On(rank) + output,
                    n_outputs,
                    fields.labels.On(rank) + output % n_labels,
                    n_labels,
                    fields.weights.On(rank),
                    out->On(rank, output)};
      };
      for (std::size_t first = 0; first < n_outputs;) {
        if (!stream.IsGpu() || n_outputs == 1) {
          ForEach(stream, n_rows, body_of(first++), 4 * kDefaultGrain);
          continue;
        }
        detail::SeveralOutputs<Body> several{};
        several.count = std::min(several.kMost, n_outputs - first);
        for (std::size_t k = 0; k < several.kMost; ++k) {
          several.bodies[k] = body_of(std::min(first + k, n_outputs - 1));
        }
        first += several.count;
        ForEach(stream, n_rows, several);
      }
    };
    if (fields.weights) {
      queue(detail::PointwiseGradient<Rule, true>{});
    } else {
      queue(detail::PointwiseGradient<Rule, false>{});
    }
  });
}

}  // namespace shardwood

// Gradients that depend only on one margin, its label and its weight. Only `.cu` files may include
// this.
#pragma once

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

  SHARDWOOD_HD void operator()(std::size_t row) const {
    out[row] = rule(margins[row * margin_stride], labels[row * label_stride],
                    kWeighted ? weights[row] : 1.0F);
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
    for (std::size_t output = 0; output < margins.Width(); ++output) {
      auto const queue = [&](auto body) {
        body = {rule_of(output),
                margins.On(rank) + output,
                margins.Width(),
                fields.labels.On(rank) + output % n_labels,
                n_labels,
                fields.weights.On(rank),
                out->On(rank, output)};
        ForEach(stream, n_rows, body, 4 * kDefaultGrain);
      };
      if (fields.weights) {
        queue(detail::PointwiseGradient<Rule, true>{});
      } else {
        queue(detail::PointwiseGradient<Rule, false>{});
      }
    }
  });
}

}  // namespace shardwood

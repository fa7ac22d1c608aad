// LambdaMART's gradient for one pair of rows of a query, and how pairs are sampled.
//
// Each round sorts the rows of every query by falling margin. Three numbers then describe a row:
//   sorted index    where it stands among all rows of its device, after that sort
//   position        where it stands in its query, after that sort
//   input position  where it stands in its query as the user gave it. Position bias uses this one.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "objective/functions.h"
#include "objective/loss.h"
#include "objective/queries.h"
#include "runtime/random.h"

namespace shardwood {

/// What one or more pairs add to a row: gradient, hessian, and the sum of the pairs' absolute
/// gradients, which `lambdarank_normalization` needs. It is an array so that `TeamSums` can add it.
using PairGradient = std::array<float, 3>;
enum PairGradientPart : std::uint8_t { kGrad, kHess, kAbsGrad };

/// What kernels need to compute any pair of one device's rows in one round. The functions have no
/// branches, so that the CPU's loops vectorise.
struct PairView {
  Query const* queries;
  std::uint32_t const* query_of;  ///< By row or by sorted index, which give the same.
  std::uint32_t* sorted_index;    ///< By row.
  bool by_margin_gap;             ///< `lambdarank_score_normalization`.
  bool graded;                    ///< The size of a difference in gain matters, as in NDCG.

  // By sorted index.
  float* margins;
  float* gains;
  /// Swapping two rows changes the metric by their difference in gain, times the difference
  /// between the earlier one's `as_earlier` and the later one's `as_later`.
  float* as_earlier;
  float* as_later;
  /// The `PositionBias` at the row's input position. Zero if there is none.
  float* relevant_bias;
  float* irrelevant_bias;

  /// Whether a pair's weight is divided by the gap between its margins. It is not while all margins
  /// of the query are equal, as they usually are in the first round.
  [[nodiscard]] SHARDWOOD_HD bool DividesByGap(Query const& query) const {
    return by_margin_gap && margins[query.begin] != margins[query.end - 1];
  }

  /// The weight of the pair at sorted indices `a` and `b`, before any bias. Zero for equal labels.
  [[nodiscard]] SHARDWOOD_INLINE float Weight(bool by_gap, std::size_t a, std::size_t b) const {
    float const gain_gap = std::fabs(gains[a] - gains[b]);
    // Compared in 32 bits, so that a vector holds as many results as it holds floats.
    bool const a_is_earlier = static_cast<std::uint32_t>(a) < static_cast<std::uint32_t>(b);
    float const change =
        Choose(a_is_earlier, as_earlier[a] - as_later[b], as_earlier[b] - as_later[a]);
    return Choose(graded, gain_gap, Choose(gain_gap > 0, 1, 0)) * std::fabs(change) /
           Choose(by_gap, std::fabs(margins[a] - margins[b]) + 0.01F, 1);
  }

  /// What the pair adds to the row at `a`. The row at `b` gets the opposite gradient.
  [[nodiscard]] SHARDWOOD_INLINE PairGradient GradientOf(bool by_gap, std::size_t a,
                                                         std::size_t b) const {
    bool const a_is_better = gains[a] > gains[b];
    float const sign = Choose(a_is_better, -1, 1);
    float const bias = Choose(a_is_better, relevant_bias[a] * irrelevant_bias[b],
                              relevant_bias[b] * irrelevant_bias[a]);
    float const weight = Weight(by_gap, a, b) / Choose(bias > 0, bias, 1);
    // The probability that the model gives to the wrong order of the two.
    float const wrong = Sigmoid(sign * (margins[a] - margins[b]));
    float const abs_grad = wrong * weight;
    return {sign * abs_grad, 2 * AtLeast(wrong * (1 - wrong), kVanishing) * weight, abs_grad};
  }
};

/// A pair is weighted by how much this metric would change if its two rows were swapped.
/// rank:pairwise has none.
enum class SwapMetric : std::uint8_t { kNone, kNdcg, kMap };

/// How a loss weighs its pairs.
struct PairWeighting {
  SwapMetric metric;
  bool exp_gain;
  bool by_margin_gap;
  double const* discounts;  ///< For NDCG, by position.
  double const* ideal_dcg;  ///< For NDCG, by query.
};

/// Owns the arrays of `PairView`.
class PairTable {
 public:
  /// Queues sorting one device's rows by margin, and filling the arrays.
  PairTable(Stream& stream, DeviceQueries const& local, float const* margins, float const* labels,
            PairWeighting const& weighting, PositionBias const& bias);

  [[nodiscard]] PairView const& View() const { return pairs_; }

 private:
  Buffer<std::uint32_t> sorted_index_;
  Buffer<float> arrays_;
  PairView pairs_;
};

/// The range of `PairSampler::by_label` that holds the rows with one row's query and label.
struct SameLabelRange {
  std::uint32_t begin;
  std::uint32_t end;
};

/// `lambdarank_pair_method="mean"`: each row draws partners among the rows with another label.
struct PairSampler {
  RandomKey key;
  std::uint32_t per_row;             ///< How many partners a row draws.
  std::uint32_t const* by_label;     ///< The rows, with each query sorted by label.
  SameLabelRange const* same_label;  ///< By row.

  /// Calls `visit(partner_row)` for each draw of the row at `input_position`. The draws depend on
  /// the query's global row number, and so not on the device or worker that holds it.
  template <typename Visit>
  SHARDWOOD_HD void ForEachPartner(Query const& query, std::uint32_t input_position,
                                   Visit const& visit) const {
    auto const same = same_label[query.begin + input_position];
    std::uint32_t const n_others = query.Size() - (same.end - same.begin);
    if (n_others == 0) return;
    auto const row_key = key.With(query.global_begin).With(input_position);
    for (std::uint32_t draw = 0; draw < per_row; ++draw) {
      auto const other = static_cast<std::uint32_t>(row_key.With(draw).Uniform() * n_others);
      auto const index = query.begin + std::min(other, n_others - 1);
      // Skip the rows that have the drawing row's own label.
      visit(by_label[index < same.begin ? index : index + (same.end - same.begin)]);
    }
  }
};

}  // namespace shardwood

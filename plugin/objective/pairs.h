// LambdaMART's rule for one pair of rows, and which pairs there are.
//
// A "place" is an index into one rank's rows after each query has been sorted by falling margin.
// A "position" is a row's index in its query as the user gave it.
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

/// What pairs add to one row: its gradient, its hessian and the sum of the gradients' magnitudes.
using Pull = std::array<float, 3>;
enum PullPart : std::uint8_t { kGrad, kHess, kStrength };

/// One rank's rows in one round. The rule has no branches, so that the CPU's loops vectorise.
struct Pairs {
  Query const* queries;
  std::uint32_t const* query_of;
  std::uint32_t* place_of;  ///< By row.
  bool by_margin_gap;       ///< `lambdarank_score_normalization`.
  bool graded;              ///< Whether it matters by how much two gains differ.

  // By place.
  float* margins;
  float* gains;
  /// Swapping two rows changes the metric by their difference in gain, times the difference
  /// between the earlier one's `as_earlier` and the later one's `as_later`.
  float* as_earlier;
  float* as_later;
  /// Of the row's position. Zero if it has none.
  float* relevant_bias;
  float* irrelevant_bias;

  [[nodiscard]] SHARDWOOD_HD bool ByGap(Query const& query) const {
    return by_margin_gap && margins[query.begin] != margins[query.end - 1];
  }

  /// The weight of the pair at places `a` and `b`, before any bias. Zero for equal labels.
  [[nodiscard]] SHARDWOOD_INLINE float Weight(bool by_gap, std::size_t a, std::size_t b) const {
    float const lead = std::fabs(gains[a] - gains[b]);
    bool const a_is_earlier = static_cast<std::uint32_t>(a) < static_cast<std::uint32_t>(b);
    float const change =
        Choose(a_is_earlier, as_earlier[a] - as_later[b], as_earlier[b] - as_later[a]);
    return Choose(graded, lead, Choose(lead > 0, 1, 0)) * std::fabs(change) /
           Choose(by_gap, std::fabs(margins[a] - margins[b]) + 0.01F, 1);
  }

  /// What the pair adds to the row at `a`. That at `b` gets the opposite gradient.
  [[nodiscard]] SHARDWOOD_INLINE Pull On(bool by_gap, std::size_t a, std::size_t b) const {
    bool const a_is_better = gains[a] > gains[b];
    float const sign = Choose(a_is_better, -1, 1);
    float const bias = Choose(a_is_better, relevant_bias[a] * irrelevant_bias[b],
                              relevant_bias[b] * irrelevant_bias[a]);
    float const weight = Weight(by_gap, a, b) / Choose(bias > 0, bias, 1);
    float const wrong = Sigmoid(sign * (margins[a] - margins[b]));
    float const strength = wrong * weight;
    return {sign * strength, 2 * AtLeast(wrong * (1 - wrong), kVanishing) * weight, strength};
  }
};

/// The metric whose change, if two rows swapped places, weighs their pair.
enum class SwapMetric : std::uint8_t { kNone, kNdcg, kMap };

/// How a loss weighs its pairs.
struct PairWeighting {
  SwapMetric metric;
  bool exp_gain;
  bool by_margin_gap;
  double const* discounts;  ///< For NDCG, by rank in a query.
  double const* ideal_dcg;  ///< For NDCG, by query.
};

/// Owns the arrays of `Pairs`.
class PairTable {
 public:
  /// Queues sorting and describing one rank's rows.
  PairTable(Stream& stream, LocalQueries const& local, float const* margins, float const* labels,
            PairWeighting const& weighting, PositionBias const& bias);

  [[nodiscard]] Pairs const& View() const { return pairs_; }

 private:
  Buffer<std::uint32_t> place_of_;
  Buffer<float> by_place_;
  Pairs pairs_;
};

/// The places that share a row's label, when its query is sorted by label.
struct Peers {
  std::uint32_t begin;
  std::uint32_t end;
};

/// `lambdarank_pair_method="mean"`: each row draws partners among the rows with another label.
struct PartnerDraws {
  RandomKey key;
  std::uint32_t per_row;
  std::uint32_t const* by_label;  ///< Rows.
  Peers const* peers;             ///< By row.

  /// Calls `visit(partner_row)` for each of a row's draws.
  template <typename Visit>
  SHARDWOOD_HD void Of(Query const& query, std::uint32_t position, Visit const& visit) const {
    auto const same = peers[query.begin + position];
    std::uint32_t const n_others = query.Size() - (same.end - same.begin);
    if (n_others == 0) return;
    auto const row_key = key.With(query.global_begin).With(position);
    for (std::uint32_t draw = 0; draw < per_row; ++draw) {
      auto const other = static_cast<std::uint32_t>(row_key.With(draw).Uniform() * n_others);
      auto const place = query.begin + std::min(other, n_others - 1);
      visit(by_label[place < same.begin ? place : place + (same.end - same.begin)]);
    }
  }
};

}  // namespace shardwood

// LambdaMART's rule for one pair of rows, and which pairs there are.
//
// A "place" is an index into one rank's rows after each query has been sorted by falling margin.
// A "position" is a row's index in its query as the user gave it.
#pragma once

#include <cmath>
#include <cstdint>

#include "objective/functions.h"
#include "objective/queries.h"
#include "runtime/random.h"

namespace shardwood {

/// The metric whose change, if two rows swapped places, weighs their pair.
enum class SwapMetric : std::uint8_t { kNone, kNdcg, kMap };

struct RankedRow {
  float margin;
  float label;
  std::uint32_t position;
};

/// What pairs add to one row.
struct Pull {
  double grad;
  double hess;
  double strength;  ///< The sum of the gradients' magnitudes.

  SHARDWOOD_HD Pull operator+(Pull const& other) const {
    return {grad + other.grad, hess + other.hess, strength + other.strength};
  }
};

/// What one unit of `Pairs::precisions` is worth. A query's sum stays below 2^5.
constexpr double kPrecisionUnit = 0x1p-57;

/// One rank's rows in one round.
struct Pairs {
  Query const* queries;
  std::uint32_t const* query_of;
  RankedRow const* ranked;        ///< By place.
  std::uint32_t const* place_of;  ///< By row.
  bool by_margin_gap;             ///< `lambdarank_score_normalization`.

  SwapMetric metric;
  bool exp_gain;
  double const* discounts;
  double const* ideal_dcg;
  std::int64_t const* hits;        ///< Before each place.
  std::int64_t const* precisions;  ///< The sum of 1 / rank over those hits. It may wrap around.

  std::uint32_t n_biased;  ///< Positions that have a bias.
  float const* relevant_bias;
  float const* irrelevant_bias;

  /// The weight of the pair at places `a` and `b` of query `q`, whose labels differ.
  [[nodiscard]] SHARDWOOD_HD float Weight(std::uint32_t q, std::uint32_t a, std::uint32_t b) const {
    auto const& query = queries[q];
    double change = 1;
    if (metric == SwapMetric::kNdcg) {
      change = (Gain(ranked[a].label, exp_gain) - Gain(ranked[b].label, exp_gain)) *
               (discounts[a - query.begin] - discounts[b - query.begin]);
    } else if (metric == SwapMetric::kMap) {
      change = PrecisionChange(query, std::min(a, b), std::max(a, b));
    }
    double divisor = metric == SwapMetric::kNdcg ? ideal_dcg[q] : 1;
    if (by_margin_gap && ranked[query.begin].margin != ranked[query.end - 1].margin) {
      divisor *= std::fabs(ranked[a].margin - ranked[b].margin) + 0.01;
    }
    return divisor != 0 ? static_cast<float>(std::fabs(change / divisor)) : 0;
  }

  /// What the pair adds to the row at `a`. That at `b` gets the opposite gradient.
  [[nodiscard]] SHARDWOOD_HD Pull On(std::uint32_t q, std::uint32_t a, std::uint32_t b) const {
    if (ranked[a].label == ranked[b].label) return {};
    bool const a_is_better = ranked[a].label > ranked[b].label;
    auto const better = ranked[a_is_better ? a : b];
    auto const worse = ranked[a_is_better ? b : a];
    double weight = Weight(q, a, b);
    if (better.position < n_biased && worse.position < n_biased) {
      double const relevant = relevant_bias[better.position];
      double const irrelevant = irrelevant_bias[worse.position];
      if (relevant >= kVanishing && irrelevant >= kVanishing) weight /= relevant * irrelevant;
    }
    float const wrong = Sigmoid(worse.margin - better.margin);
    double const strength = wrong * weight;
    return {a_is_better ? -strength : strength,
            2 * AtLeast(wrong * (1 - wrong), kVanishing) * weight, strength};
  }

 private:
  [[nodiscard]] SHARDWOOD_HD double PrecisionChange(Query const& query, std::uint32_t first,
                                                    std::uint32_t last) const {
    auto const hits_before = [&](std::uint32_t place) {
      return static_cast<double>(hits[place] - hits[query.begin]);
    };
    // One hit moves between the two places, and each hit in between gains or loses one before it.
    auto const between = static_cast<std::uint64_t>(precisions[last]) -
                         static_cast<std::uint64_t>(precisions[first + 1]);
    return ((hits_before(first) + 1) / (first - query.begin + 1) -
            hits_before(last + 1) / (last - query.begin + 1) +
            static_cast<double>(between) * kPrecisionUnit) /
           hits_before(query.end);
  }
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
    auto const row_key = key.With(query.id).With(position);
    for (std::uint32_t draw = 0; draw < per_row; ++draw) {
      auto const other = static_cast<std::uint32_t>(row_key.With(draw).Uniform() * n_others);
      auto const place = query.begin + std::min(other, n_others - 1);
      visit(by_label[place < same.begin ? place : place + (same.end - same.begin)]);
    }
  }
};

}  // namespace shardwood

#include "objective/pairs.h"
#include "runtime/algorithms.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct BiasView {
  float const* relevant;
  float const* irrelevant;
  std::size_t size;
};

/// A query's sum of 1 / rank stays below 2^5, so it fits in this unit. Longer sums wrap around.
constexpr double kInverseRankUnit = 0x1p-57;

struct InverseRankOfHit {
  Pairs pairs;
  std::int64_t const* hits;
  std::int64_t* out;

  SHARDWOOD_HD void operator()(std::size_t place) const {
    auto const rank = static_cast<double>(place - pairs.queries[pairs.query_of[place]].begin + 1);
    out[place] =
        hits[place + 1] > hits[place] ? static_cast<std::int64_t>(1 / rank / kInverseRankUnit) : 0;
  }
};

/// Fills the arrays of `pairs`.
struct DescribePlace {
  Pairs pairs;
  std::uint32_t const* rows;
  float const* margins;
  float const* labels;
  BiasView bias;
  PairWeighting weighting;
  std::int64_t const* hits;           ///< Before each place.
  std::int64_t const* inverse_ranks;  ///< Their sum over those hits.

  SHARDWOOD_HD void operator()(std::size_t place) const {
    auto const row = rows[place];
    auto const q = pairs.query_of[place];
    auto const query = pairs.queries[q];
    pairs.place_of[row] = static_cast<std::uint32_t>(place);
    pairs.margins[place] = margins[row];
    pairs.gains[place] = static_cast<float>(Gain(labels[row], weighting.exp_gain));
    auto const position = row - query.begin;
    auto const usable = [&](float const* values) {
      return position < bias.size && values[position] >= kVanishing ? values[position] : 0;
    };
    pairs.relevant_bias[place] = usable(bias.relevant);
    pairs.irrelevant_bias[place] = usable(bias.irrelevant);

    std::array<double, 2> worth{1, 0};
    if (weighting.metric == SwapMetric::kNdcg) {
      double const ideal = weighting.ideal_dcg[q];
      worth[0] = worth[1] = ideal != 0 ? weighting.discounts[place - query.begin] / ideal : 0;
    }
    if (weighting.metric == SwapMetric::kMap) worth = PrecisionWorth(query, place);
    pairs.as_earlier[place] = static_cast<float>(worth[0]);
    pairs.as_later[place] = static_cast<float>(worth[1]);
  }

  /// A swap moves one hit between two places, and each hit in between gains or loses one before it.
  [[nodiscard]] SHARDWOOD_HD std::array<double, 2> PrecisionWorth(Query const& query,
                                                                  std::size_t place) const {
    auto const hits_before = [&](std::size_t end) {
      return static_cast<double>(hits[end] - hits[query.begin]);
    };
    double const n_hits = hits_before(query.end);
    if (n_hits == 0) return {0, 0};
    double const own = hits_before(place + 1) - hits_before(place);
    auto const rank = static_cast<double>(place - query.begin + 1);
    double const earlier =
        kInverseRankUnit *
        static_cast<double>(static_cast<std::uint64_t>(inverse_ranks[place]) -
                            static_cast<std::uint64_t>(inverse_ranks[query.begin]));
    return {((hits_before(place) + 1 - own) / rank - earlier) / n_hits,
            ((hits_before(place) + own) / rank - earlier) / n_hits};
  }
};

}  // namespace

PairTable::PairTable(Stream& stream, LocalQueries const& local, float const* margins,
                     float const* labels, PairWeighting const& weighting, PositionBias const& bias)
    : place_of_{stream, local.Rows()}, by_place_{stream, 6 * local.Rows()} {
  auto const array = [&](std::size_t k) { return by_place_.Data() + k * local.Rows(); };
  pairs_ = {.queries = local.queries.Data(),
            .query_of = local.query_of.Data(),
            .place_of = place_of_.Data(),
            .by_margin_gap = weighting.by_margin_gap,
            .graded = weighting.metric == SwapMetric::kNdcg,
            .margins = array(0),
            .gains = array(1),
            .as_earlier = array(2),
            .as_later = array(3),
            .relevant_bias = array(4),
            .irrelevant_bias = array(5)};

  auto const sorted = local.Sort(stream, margins);
  Buffer<std::int64_t> hits;
  Buffer<std::int64_t> inverse_ranks;
  if (weighting.metric == SwapMetric::kMap) {
    hits = local.CountHits(stream, sorted, labels);
    inverse_ranks = {stream, local.Rows()};
    ForEach(stream, local.Rows(), InverseRankOfHit{pairs_, hits.Data(), inverse_ranks.Data()});
    ExclusiveSum(stream, inverse_ranks.Span());
  }
  Buffer<float> const relevant{stream, bias.relevant};
  Buffer<float> const irrelevant{stream, bias.irrelevant};
  ForEach(stream, local.Rows(),
          DescribePlace{pairs_,
                        sorted.rows.Data(),
                        margins,
                        labels,
                        {relevant.Data(), irrelevant.Data(), relevant.Size()},
                        weighting,
                        hits.Data(),
                        inverse_ranks.Data()});
}

}  // namespace shardwood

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

/// The fixed-point unit of the prefix sum of 1 / position, with positions counted from 1. One query
/// adds less than 2^5, which fits. The sum over many queries may wrap around, but the difference of
/// two entries of the same query is still right.
constexpr double kInversePositionUnit = 0x1p-57;

struct InversePositionOfHit {
  PairView pairs;
  std::int64_t const* hits;
  std::int64_t* out;

  SHARDWOOD_HD void operator()(std::size_t index) const {
    auto const position =
        static_cast<double>(index - pairs.queries[pairs.query_of[index]].begin + 1);
    out[index] = hits[index + 1] > hits[index]
                     ? static_cast<std::int64_t>(1 / position / kInversePositionUnit)
                     : 0;
  }
};

/// Fills the arrays of `pairs` at one sorted index.
struct DescribeRow {
  PairView pairs;
  std::uint32_t const* rows;
  float const* margins;
  float const* labels;
  BiasView bias;
  PairWeighting weighting;
  std::int64_t const* hits;               ///< For MAP: how many hits precede each sorted index.
  std::int64_t const* inverse_positions;  ///< The sum of 1 / position over those hits.

  SHARDWOOD_HD void operator()(std::size_t index) const {
    auto const row = rows[index];
    auto const q = pairs.query_of[index];
    auto const query = pairs.queries[q];
    pairs.sorted_index[row] = static_cast<std::uint32_t>(index);
    pairs.margins[index] = margins[row];
    pairs.gains[index] = static_cast<float>(Gain(labels[row], weighting.exp_gain));
    auto const input_position = row - query.begin;
    auto const usable = [&](float const* values) {
      return input_position < bias.size && values[input_position] >= kVanishing
                 ? values[input_position]
                 : 0;
    };
    pairs.relevant_bias[index] = usable(bias.relevant);
    pairs.irrelevant_bias[index] = usable(bias.irrelevant);

    std::array<double, 2> swap_terms{1, 0};  // Without a metric, every pair has a weight of 1.
    if (weighting.metric == SwapMetric::kNdcg) {
      double const ideal = weighting.ideal_dcg[q];
      swap_terms[0] = swap_terms[1] =
          ideal != 0 ? weighting.discounts[index - query.begin] / ideal : 0;
    }
    if (weighting.metric == SwapMetric::kMap) swap_terms = MapSwapTerms(query, index);
    pairs.as_earlier[index] = static_cast<float>(swap_terms[0]);
    pairs.as_later[index] = static_cast<float>(swap_terms[1]);
  }

  /// A row's `as_earlier` and `as_later` for MAP. Swapping a hit with an irrelevant row changes the
  /// precision at that hit. Also, each hit in between gains or loses one hit ahead of it, which
  /// changes its precision by 1 / position. The sum of those is a difference of two prefix sums, so
  /// the whole change splits into one term for each of the two rows.
  [[nodiscard]] SHARDWOOD_HD std::array<double, 2> MapSwapTerms(Query const& query,
                                                                std::size_t index) const {
    auto const hits_before = [&](std::size_t end) {
      return static_cast<double>(hits[end] - hits[query.begin]);
    };
    double const n_hits = hits_before(query.end);
    if (n_hits == 0) return {0, 0};
    double const own = hits_before(index + 1) - hits_before(index);
    auto const position = static_cast<double>(index - query.begin + 1);
    double const earlier =
        kInversePositionUnit *
        static_cast<double>(static_cast<std::uint64_t>(inverse_positions[index]) -
                            static_cast<std::uint64_t>(inverse_positions[query.begin]));
    return {((hits_before(index) + 1 - own) / position - earlier) / n_hits,
            ((hits_before(index) + own) / position - earlier) / n_hits};
  }
};

}  // namespace

PairTable::PairTable(Stream& stream, DeviceQueries const& local, float const* margins,
                     float const* labels, PairWeighting const& weighting, PositionBias const& bias)
    : sorted_index_{stream, local.Rows()}, arrays_{stream, 6 * local.Rows()} {
  auto const array = [&](std::size_t k) { return arrays_.Data() + k * local.Rows(); };
  pairs_ = {.queries = local.queries.Data(),
            .query_of = local.query_of.Data(),
            .sorted_index = sorted_index_.Data(),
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
  Buffer<std::int64_t> inverse_positions;
  if (weighting.metric == SwapMetric::kMap) {
    hits = local.CountHits(stream, sorted, labels);
    inverse_positions = {stream, local.Rows()};
    ForEach(stream, local.Rows(),
            InversePositionOfHit{pairs_, hits.Data(), inverse_positions.Data()});
    ExclusiveSum(stream, inverse_positions.Span());
  }
  Buffer<float> const relevant{stream, bias.relevant};
  Buffer<float> const irrelevant{stream, bias.irrelevant};
  ForEach(stream, local.Rows(),
          DescribeRow{pairs_,
                      sorted.rows.Data(),
                      margins,
                      labels,
                      {relevant.Data(), irrelevant.Data(), relevant.Size()},
                      weighting,
                      hits.Data(),
                      inverse_positions.Data()});
}

}  // namespace shardwood

// Metrics that average a score of each query.
#include "objective/catalogue.h"
#include "objective/labels.h"
#include "objective/queries.h"
#include "objective/sum.h"
#include "objective/team_sum.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

/// One rank's queries, ordered by their predictions.
struct RankedQueries {
  Stream& stream;
  LocalQueries const& local;
  SortedRows sorted;
  float const* labels;
};

/// `add(ranked, summation)` queues each query's weighted score and its weight.
template <typename Add>
double MeanOverQueries(Fields const& fields, Column<float> const& predictions, Add const& add) {
  RequireOnePrediction(predictions, "a ranking metric");
  Queries const queries{fields};
  auto const labels = queries.Whole(fields.labels);
  auto const scores = queries.Whole(predictions);
  auto const [score, weight] =
      Sum<2>(queries.Rows()->Devices(), 1, [&](int rank, Summation<2> const& sum) {
        if (!queries.Counts()) return;
        auto const& local = queries.On(rank);
        add(RankedQueries{sum.device, local, local.Sort(sum.device, scores->On(rank)),
                          labels->On(rank)},
            sum);
      })[0];
  double const mean = weight > 0 ? score / weight : score;
  if (mean > 1 + kTiny) {
    Fail("Invalid output score ", mean, ". ndcg scores a query without relevant rows 1, whatever ",
         "its weight. Scale the query weights up, or end the metric's name with \"-\".");
  }
  return std::min(mean, 1.0);
}

struct NdcgTerms {
  Query const* queries;
  double const* actual;
  double const* ideal;
  double without_hits;
  bool weighted_without_hits;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t) const {
    double const weight = queries[q].weight;
    if (ideal[q] > 0) return {weight * (actual[q] / ideal[q]), weight};
    return {weighted_without_hits ? weight * without_hits : without_hits, weight};
  }
};

struct PrecisionTerms {
  Query const* queries;
  std::int64_t const* hits;
  std::uint32_t top_k;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t) const {
    auto const query = queries[q];
    auto const n = std::min(query.Size(), top_k);
    auto const found = static_cast<double>(hits[query.begin + n] - hits[query.begin]);
    return {n > 0 ? query.weight * found / n : 0, query.weight};
  }
};

struct AveragePrecision {
  Query const* queries;
  std::int64_t const* all_hits;
  std::uint32_t top_k;
  double without_hits;
  Terms<2>* out;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t q) const {
    auto const query = queries[q];
    auto const* hits = all_hits + query.begin;
    auto const sum = TeamSum(team, std::min(query.Size(), top_k), [&](std::size_t i) {
      return hits[i + 1] > hits[i]
                 ? static_cast<double>(hits[i + 1] - hits[0]) / static_cast<double>(i + 1)
                 : 0;
    });
    auto const possible = std::min(static_cast<std::uint32_t>(hits[query.Size()] - hits[0]), top_k);
    double const score = possible > 0 ? sum / possible : without_hits;
    if (team.Lane() == 0) out[q] = {query.weight * score, query.weight};
  }
};

struct StoredTerms {
  Terms<2> const* terms;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t) const { return terms[q]; }
};

}  // namespace

double Ndcg(LossParameters const& given, Fields const& fields, Column<float> const& predictions) {
  CheckGainLabels(fields, given.ndcg_exp_gain);
  return MeanOverQueries(fields, predictions, [&](RankedQueries const& ranked, auto const& sum) {
    auto const dcg = [&](SortedRows const& order) {
      return ranked.local.Dcg(ranked.device, order, ranked.labels, given.TopK(),
                              given.ndcg_exp_gain);
    };
    auto const actual = dcg(ranked.sorted);
    auto const ideal = dcg(ranked.local.Sort(ranked.device, ranked.labels));
    sum.Add(actual.Size(),
            NdcgTerms{ranked.local.queries.Data(), actual.Data(), ideal.Data(),
                      given.minus ? 0.0 : 1.0, given.rules.weighted_ndcg_without_hits});
  });
}

double Precision(LossParameters const& given, Fields const& fields,
                 Column<float> const& predictions) {
  CheckBinaryLabels(fields, "pre");
  return MeanOverQueries(fields, predictions, [&](RankedQueries const& ranked, auto const& sum) {
    auto const& queries = ranked.local.queries;
    auto const hits = ranked.local.CountHits(ranked.device, ranked.sorted, ranked.labels);
    sum.Add(queries.Size(), PrecisionTerms{queries.Data(), hits.Data(), given.TopK()});
  });
}

double Map(LossParameters const& given, Fields const& fields, Column<float> const& predictions) {
  CheckBinaryLabels(fields, "map");
  return MeanOverQueries(fields, predictions, [&](RankedQueries const& ranked, auto const& sum) {
    auto const& queries = ranked.local.queries;
    auto const hits = ranked.local.CountHits(ranked.device, ranked.sorted, ranked.labels);
    Buffer<Terms<2>> const terms{ranked.device, queries.Size()};
    ForEachTeam(ranked.device, queries.Size(),
                AveragePrecision{queries.Data(), hits.Data(), given.TopK(), given.minus ? 0.0 : 1.0,
                                 terms.Data()},
                ranked.local.Grain());
    sum.Add(queries.Size(), StoredTerms{terms.Data()});
  });
}

}  // namespace shardwood

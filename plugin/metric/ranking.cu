// Metrics that give each query a score and average the scores: ndcg, map and pre, and also auc and
// aucpr if the matrix has queries. A "hit" is a relevant row: one whose label is not 0.
#include <algorithm>

#include "metric/auc.h"
#include "metric/catalogue.h"
#include "objective/labels.h"
#include "objective/queries.h"
#include "objective/sum.h"
#include "objective/team_sum.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

/// One device's queries, with the rows of each sorted by falling prediction.
struct SortedQueries {
  Stream& stream;
  DeviceQueries const& local;
  SortedRows sorted;
  float const* labels;
};

/// The weighted mean of the queries' scores. `add(sorted_queries, summation)` must queue adding two
/// terms for each query of one device: its score times its weight, and its weight.
template <typename Add>
double MeanOverQueries(Communicator& comm, Fields const& fields, Column<float> const& predictions,
                       Add const& add) {
  NvtxRange const range{"ranking metric"};
  RequireOnePrediction(predictions, "a ranking metric");
  Queries const queries{comm, fields};
  auto const labels = queries.InLayout(comm, fields.labels);
  auto const scores = queries.InLayout(comm, predictions);
  auto const [score, weight] = SumOverDevices<2>(
      comm, queries.GetLayout()->Devices(), 1, [&](int rank, Summation<2> const& sum) {
        if (!queries.AddsToSums()) return;
        auto const& local = queries.On(rank);
        add(SortedQueries{sum.stream, local, local.Sort(sum.stream, scores->On(rank)),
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
  double const* actual;  ///< Each query's DCG, with its rows sorted by prediction.
  double const* ideal;   ///< The same, sorted by label.
  double without_hits;   ///< The score of a query that has no hit.
  bool weighted_without_hits;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t) const {
    double const weight = queries[q].weight;
    if (ideal[q] > 0) return {weight * (actual[q] / ideal[q]), weight};
    return {weighted_without_hits ? weight * without_hits : without_hits, weight};
  }
};

struct PrecisionTerms {
  Query const* queries;
  std::int64_t const* hits;  ///< From `CountHits`.
  std::uint32_t top_k;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t) const {
    auto const query = queries[q];
    auto const n = std::min(query.Size(), top_k);
    auto const found = static_cast<double>(hits[query.begin + n] - hits[query.begin]);
    return {n > 0 ? query.weight * found / n : 0, query.weight};
  }
};

/// Stores the terms of each query for `StoredTerms`, because a whole team computes them.
struct AveragePrecision {
  Query const* queries;
  std::int64_t const* all_hits;  ///< From `CountHits`.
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

/// For aucpr: a sorted row's share of its query's area. The second term counts the queries that
/// have an area, so it is 1 only for the first row of such a query.
struct PrAreaOfRow {
  Query const* queries;
  std::uint32_t const* query_of;
  SortedListView list;

  SHARDWOOD_HD Terms<2> operator()(std::size_t i, std::size_t) const {
    auto const query = queries[query_of[i]];
    auto const all = list.Between(0, query.begin, query.end);
    if (all.positive == 0 || all.negative == 0 || query.weight == 0) return {0, 0};
    auto const width = static_cast<double>(list.positives[i + 1] - list.positives[i]);
    double const height =
        width > 0 ? list.StepAt(i, query.begin).Height(Curve::kPrecisionRecall, {1, 1}) : 0;
    return {height * width / static_cast<double>(all.positive), i == query.begin ? 1.0 : 0.0};
  }
};

/// The same two terms for auc. XGBoost defines a query's area as the share of its pairs that the
/// predictions put in the order of the labels. Of two rows with equal labels the earlier should
/// come first, and a tie in the predictions counts half. Queries of under 3 rows are left out.
struct RocAreaOfRow {
  Query const* queries;
  std::uint32_t const* query_of;
  float const* labels;
  float const* scores;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t) const {
    auto const query = queries[query_of[row]];
    if (query.Size() < 3) return {0, 0};
    std::uint64_t half_points = 0;
    for (std::size_t other = query.begin; other < query.end; ++other) {
      bool const belongs_after =
          labels[other] < labels[row] || (labels[other] == labels[row] && other > row);
      half_points += (belongs_after && scores[other] <= scores[row] ? 1 : 0) +
                     (belongs_after && scores[other] < scores[row] ? 1 : 0);
    }
    double const size = query.Size();
    return {query.weight > 0 ? static_cast<double>(half_points) / (size * (size - 1)) : 0,
            row == query.begin ? 1.0 : 0.0};
  }
};

}  // namespace

double Ndcg(Communicator& comm, LossParameters const& parameters, Fields const& fields,
            Column<float> const& predictions) {
  CheckGainLabels(comm, fields, parameters.ndcg_exp_gain);
  return MeanOverQueries(
      comm, fields, predictions, [&](SortedQueries const& device, auto const& sum) {
        auto const dcg = [&](SortedRows const& order) {
          return device.local.Dcg(device.stream, order, device.labels, parameters.TopK(),
                                  parameters.ndcg_exp_gain);
        };
        auto const actual = dcg(device.sorted);
        auto const ideal = dcg(device.local.Sort(device.stream, device.labels));
        sum.Add(actual.Size(), NdcgTerms{device.local.queries.Data(), actual.Data(), ideal.Data(),
                                         parameters.minus ? 0.0 : 1.0,
                                         parameters.rules.weighted_ndcg_without_hits});
      });
}

double Precision(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                 Column<float> const& predictions) {
  CheckBinaryLabels(comm, fields, "pre");
  return MeanOverQueries(
      comm, fields, predictions, [&](SortedQueries const& device, auto const& sum) {
        auto const& queries = device.local.queries;
        auto const hits = device.local.CountHits(device.stream, device.sorted, device.labels);
        sum.Add(queries.Size(), PrecisionTerms{queries.Data(), hits.Data(), parameters.TopK()});
      });
}

double Map(Communicator& comm, LossParameters const& parameters, Fields const& fields,
           Column<float> const& predictions) {
  CheckBinaryLabels(comm, fields, "map");
  return MeanOverQueries(
      comm, fields, predictions, [&](SortedQueries const& device, auto const& sum) {
        auto const& queries = device.local.queries;
        auto const hits = device.local.CountHits(device.stream, device.sorted, device.labels);
        Buffer<Terms<2>> const terms{device.stream, queries.Size()};
        ForEachTeam(device.stream, queries.Size(),
                    AveragePrecision{queries.Data(), hits.Data(), parameters.TopK(),
                                     parameters.minus ? 0.0 : 1.0, terms.Data()},
                    device.local.Grain());
        sum.Add(queries.Size(), StoredTerms{terms.Data()});
      });
}

double MeanAreaOfQueries(Communicator& comm, Curve curve, Fields const& fields,
                         Column<float> const& predictions) {
  if (fields.labels.Width() > 1)
    Fail("AUC and AUCPR do not support multi-output learning-to-rank.");
  RequireOnePrediction(predictions, "AUC with query groups");
  if (curve != Curve::kRoc) {
    CheckLabels(comm, fields,
                {"PR-AUC supports only binary relevance for learning to rank.", 0, 1});
  }
  Queries const queries{comm, fields};
  double const unit = UnitFor(static_cast<double>(fields.layout->TotalRows()));
  auto const [sum_of_areas, n_queries] =
      SumOverDevices<2>(comm, fields.layout->Devices(), 1, [&](int rank, Summation<2> const& sum) {
        auto const& local = queries.On(rank);
        if (curve == Curve::kRoc) {
          sum.Add(local.Rows(), RocAreaOfRow{local.queries.Data(), local.query_of.Data(),
                                             fields.labels.On(rank), predictions.On(rank)});
          return;
        }
        auto const list = SortedList::Of(sum.stream, local.Sort(sum.stream, predictions.On(rank)),
                                         {{fields, rank}, false, false}, 0, {unit, unit});
        sum.Add(local.Rows(),
                PrAreaOfRow{local.queries.Data(), local.query_of.Data(), list.View()});
      })[0];
  return n_queries > 0 ? std::min(sum_of_areas / n_queries, 1.0) : kUndefinedArea;
}

}  // namespace shardwood

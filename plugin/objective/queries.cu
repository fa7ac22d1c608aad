#include <bit>
#include <string>

#include "objective/all_gather.h"
#include "objective/labels.h"
#include "objective/queries.h"
#include "objective/sum.h"
#include "objective/team_sum.h"
#include "runtime/algorithms.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

struct FindQuery {
  Query const* queries;
  std::size_t n_queries;
  std::uint32_t* query_of;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    query_of[row] = static_cast<std::uint32_t>(PartitionPoint(
        std::size_t{0}, n_queries, [&](std::size_t q) { return queries[q].end <= row; }));
  }
};

struct QueryWeight {
  Query const* queries;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t) const {
    return {queries[q].weight, 1};
  }
};

/// The query goes in a key's upper half. The value's bits are inverted, so that an ascending sort
/// puts the largest value first.
struct MakeKey {
  float const* values;
  std::size_t stride;
  std::uint32_t const* query_of;
  std::uint64_t* keys;
  std::uint32_t* rows;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    std::uint64_t const query = query_of != nullptr ? query_of[row] : 0;
    keys[row] = query << 32 | static_cast<std::uint32_t>(~OrderedBits(values[row * stride]));
    rows[row] = static_cast<std::uint32_t>(row);
  }
};

struct MarkHit {
  std::uint32_t const* rows;
  std::size_t n_rows;
  float const* labels;
  std::int64_t* hits;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    hits[i] = i < n_rows && labels[rows[i]] != 0 ? 1 : 0;
  }
};

struct QueryDcg {
  Query const* queries;
  std::uint32_t const* rows;
  float const* labels;
  std::uint32_t top_k;
  bool exp_gain;
  double* out;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t q) const {
    auto const query = queries[q];
    auto const dcg = TeamSum(team, std::min(query.Size(), top_k), [&](std::size_t i) {
      double const gain = Gain(labels[rows[query.begin + i]], exp_gain);
      return gain != 0 ? gain * Discount(i) : 0;
    });
    if (team.Lane() == 0) out[q] = dcg;
  }
};

}  // namespace

SortedRows SortedRows::Of(Stream& stream, std::size_t n_rows, float const* values,
                          std::size_t stride, std::uint32_t const* query_of,
                          std::size_t n_queries) {
  RequireSortable(n_rows);
  SortedRows sorted{{stream, n_rows}, {stream, n_rows}};
  if (n_rows == 0) return sorted;
  ForEach(stream, n_rows,
          MakeKey{values, stride, query_of, sorted.keys.Data(), sorted.rows.Data()});
  SortPairs(stream, sorted.keys.Span(), sorted.rows.Span(),
            32 + static_cast<int>(std::bit_width(n_queries - 1)));
  return sorted;
}

Buffer<std::int64_t> DeviceQueries::CountHits(Stream& stream, SortedRows const& sorted,
                                              float const* labels) const {
  Buffer<std::int64_t> hits{stream, Rows() + 1};
  ForEach(stream, hits.Size(), MarkHit{sorted.rows.Data(), Rows(), labels, hits.Data()});
  ExclusiveSum(stream, hits.Span());
  return hits;
}

Buffer<double> DeviceQueries::Dcg(Stream& stream, SortedRows const& sorted, float const* labels,
                                  std::uint32_t top_k, bool exp_gain) const {
  Buffer<double> dcg{stream, queries.Size()};
  ForEachTeam(stream, dcg.Size(),
              QueryDcg{queries.Data(), sorted.rows.Data(), labels, top_k, exp_gain, dcg.Data()},
              Grain());
  return dcg;
}

Queries::Queries(Communicator& comm, Fields const& fields)
    : layout_{fields.layout}, local_(fields.layout->Devices().Size()) {
  auto const n_rows = fields.queries.empty() ? layout_->TotalRows() : layout_->Rows();
  RequireSortable(n_rows);
  std::vector<std::uint32_t> const one_query{0, static_cast<std::uint32_t>(n_rows)};
  auto const& starts = fields.queries.empty() ? one_query : fields.queries;
  if (fields.queries.empty()) {
    if (fields.weights && n_rows > 1) {
      Fail("Size of weight must equal to the number of query groups when ranking group is used. ",
           "This matrix has a weight for each row, and no query groups.");
    }
    layout_ = std::make_shared<Layout const>(layout_->Devices(), 1, n_rows);
    is_gathered_ = comm.IsDistributed() || layout_->Devices().Size() > 1;
    adds_to_sums_ = comm.Rank() == 0;
  }

  // `starts` counts this worker's rows. A `Query` counts those of the device that holds its shard.
  auto shard = layout_->Shards().begin();
  for (std::uint32_t id = 0; id + 1 < starts.size(); ++id) {
    while (starts[id + 1] > shard->end) ++shard;
    auto const begin = static_cast<std::uint32_t>(shard->offset + (starts[id] - shard->begin));
    Query const query{begin, begin + (starts[id + 1] - starts[id]),
                      shard->global_begin + (starts[id] - shard->begin),
                      fields.query_weights.empty() ? 1 : fields.query_weights[id]};
    local_[shard->rank].on_host.push_back(query);
    longest_ = std::max(longest_, query.Size());
  }

  // One step uploads the queries and adds up their weights.
  auto const [weight, count] =
      SumOverDevices<2>(comm, layout_->Devices(), 1, [&](int rank, Summation<2> const& sum) {
        auto& stream = sum.stream;
        auto& local = local_[rank];
        local.queries = {stream, local.on_host};
        local.query_of = {stream, layout_->RowsOn(rank)};
        ForEach(stream, local.Rows(),
                FindQuery{local.queries.Data(), local.queries.Size(), local.query_of.Data()});
        sum.Add(local.queries.Size(), QueryWeight{local.queries.Data()});
      })[0];
  mean_weight_ = weight / count;
}

std::shared_ptr<Column<float> const> Queries::InLayout(Communicator& comm,
                                                       Column<float> const& column) const {
  if (!is_gathered_) return {std::shared_ptr<void>{}, &column};
  return std::make_shared<Column<float> const>(
      Column<float>::FromHost(layout_, AllGatherRows(comm, column), 1));
}

void CheckGainLabels(Communicator& comm, Fields const& fields, bool exp_gain) {
  constexpr LabelRange kDegrees{
      "With the exponential NDCG gain, a label must be either 0 or positive integer, and lesser "
      "than or equal to 31. Set `ndcg_exp_gain` to false to use other labels as their own gain.",
      0, 31, true};
  RequireOneLabel(fields, "ranking");
  CheckLabels(comm, fields, exp_gain ? kDegrees : LabelRange{});
}

void CheckBinaryLabels(Communicator& comm, Fields const& fields, char const* user) {
  RequireOneLabel(fields, "ranking");
  auto const requirement = std::string{user} + " can only be used with binary labels.";
  CheckLabels(comm, fields, {requirement.c_str(), 0, 1, true});
}

}  // namespace shardwood

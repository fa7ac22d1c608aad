// The queries of a ranking matrix, on the devices, for ranking objectives and metrics.
//
// A query is what XGBoost calls a query group: consecutive rows that are ranked against each other.
// A row's "position" is where it stands in its query, counted from 0. A "hit" is a relevant row:
// one whose label is not 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "collective/communicator.h"
#include "data/fields.h"
#include "objective/functions.h"
#include "runtime/buffer.h"

namespace shardwood {

struct Query {
  std::uint32_t begin;  ///< Its first row among those of its device.
  std::uint32_t end;
  std::uint64_t global_begin;  ///< The same among the rows of all workers.
  float weight;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Size() const { return end - begin; }
};

/// One device's rows, sorted by query and then by falling value. The sort is stable. Each query
/// keeps its range, so `Query::begin` and `Query::end` also index these arrays.
struct SortedRows {
  Buffer<std::uint64_t> keys;  ///< Ascending, and equal exactly for ties within a query.
  Buffer<std::uint32_t> rows;

  /// Queues sorting by `values[row * stride]`. `query_of` gives each row's query, below
  /// `n_queries`. If it is null, all rows are sorted together.
  static SortedRows Of(Stream& stream, std::size_t n_rows, float const* values, std::size_t stride,
                       std::uint32_t const* query_of = nullptr, std::size_t n_queries = 1);
};

/// The queries of one device. The functions queue their work on its stream.
struct DeviceQueries {
  std::vector<Query> on_host;  ///< A copy of `queries`.
  Buffer<Query> queries;
  Buffer<std::uint32_t> query_of;  ///< Each row's index in `queries`.

  [[nodiscard]] std::size_t Rows() const { return query_of.Size(); }
  /// How many queries a CPU thread takes at a time: about 4096 rows.
  [[nodiscard]] std::size_t Grain() const { return 1 + 4096 * on_host.size() / (Rows() + 1); }
  [[nodiscard]] SortedRows Sort(Stream& stream, float const* values) const {
    return SortedRows::Of(stream, Rows(), values, 1, query_of.Data(), on_host.size());
  }
  /// The exclusive prefix sum of the hits in `sorted`, with `Rows() + 1` entries. It runs on from
  /// one query to the next, so subtract the entry at which a query begins.
  [[nodiscard]] Buffer<std::int64_t> CountHits(Stream& stream, SortedRows const& sorted,
                                               float const* labels) const;
  /// Each query's discounted cumulative gain over its first `top_k` rows in `sorted`.
  [[nodiscard]] Buffer<double> Dcg(Stream& stream, SortedRows const& sorted, float const* labels,
                                   std::uint32_t top_k, bool exp_gain) const;
};

/// The queries of all devices of this worker.
///
/// A shard never cuts a query, so normally the rows stay where they are. But a matrix without
/// queries counts as a single query of all rows. Each worker then gathers the whole of it on its
/// first device, and all workers compute the same.
class Queries {
 public:
  Queries(Communicator& comm, Fields const& fields);

  /// The layout in which every query is whole.
  [[nodiscard]] LayoutPtr const& GetLayout() const { return layout_; }
  /// `column` in that layout: a copy if the rows are gathered, and otherwise a pointer to `column`
  /// that does not own it.
  [[nodiscard]] std::shared_ptr<Column<float> const> InLayout(Communicator& comm,
                                                              Column<float> const& column) const;

  /// Whether the rows of several devices or workers have to be brought together.
  [[nodiscard]] bool IsGathered() const { return is_gathered_; }
  /// Whether this worker adds its queries to sums over all workers. Every worker has a copy of a
  /// gathered query, so only the first adds it.
  [[nodiscard]] bool AddsToSums() const { return adds_to_sums_; }

  [[nodiscard]] DeviceQueries const& On(int rank) const { return local_[rank]; }
  /// The size of this worker's longest query.
  [[nodiscard]] std::uint32_t Longest() const { return longest_; }
  /// Of a query, over all workers.
  [[nodiscard]] double MeanWeight() const { return mean_weight_; }

 private:
  LayoutPtr layout_;
  std::vector<DeviceQueries> local_;
  bool is_gathered_ = false;
  bool adds_to_sums_ = true;
  std::uint32_t longest_ = 0;
  double mean_weight_ = 0;
};

/// Throws unless `Gain` accepts all labels. Waits for the devices.
void CheckGainLabels(Communicator& comm, Fields const& fields, bool exp_gain);
/// Throws unless all labels are 0 or 1. `user` names the metric in the message.
void CheckBinaryLabels(Communicator& comm, Fields const& fields, char const* user);

/// NDCG's gain. `exp_gain` is the parameter `ndcg_exp_gain`.
SHARDWOOD_HD inline double Gain(float label, bool exp_gain) {
  return exp_gain ? PowerOfTwo(static_cast<int>(label)) - 1 : label;
}

/// NDCG's discount.
SHARDWOOD_HD inline double Discount(std::size_t position) {
  return 1 / Log2(static_cast<double>(position) + 2);
}

}  // namespace shardwood

// Query groups on the devices, for ranking objectives and metrics.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "data/fields.h"
#include "objective/functions.h"
#include "runtime/buffer.h"

namespace shardwood {

struct Query {
  std::uint32_t begin;  ///< Among its rank's rows.
  std::uint32_t end;
  std::uint64_t global_begin;  ///< Among the rows of all processes.
  float weight;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Size() const { return end - begin; }
};

/// One rank's rows, by query and then by falling value. Equal values keep the order of their rows.
struct SortedRows {
  Buffer<std::uint64_t> keys;  ///< Ascending, and equal exactly for ties within a query.
  Buffer<std::uint32_t> rows;

  /// Reads `values[row * stride]`. `query_of` holds numbers below `n_queries`, or is null.
  static SortedRows Of(Stream& stream, std::size_t n_rows, float const* values, std::size_t stride,
                       std::uint32_t const* query_of = nullptr, std::size_t n_queries = 1);
};

/// The queries of one rank.
struct LocalQueries {
  std::vector<Query> on_host;
  Buffer<Query> queries;
  Buffer<std::uint32_t> query_of;  ///< Each row's index in `queries`.

  [[nodiscard]] std::size_t Rows() const { return query_of.Size(); }
  /// Queries that a CPU thread takes at a time.
  [[nodiscard]] std::size_t Grain() const { return 1 + 4096 * on_host.size() / (Rows() + 1); }
  [[nodiscard]] SortedRows Sort(Stream& stream, float const* values) const {
    return SortedRows::Of(stream, Rows(), values, 1, query_of.Data(), on_host.size());
  }
  /// For each position of `sorted`, and one more: how many relevant rows precede it.
  [[nodiscard]] Buffer<std::int64_t> CountHits(Stream& stream, SortedRows const& sorted,
                                               float const* labels) const;
  /// Each query's discounted cumulative gain over its first `top_k` rows in `sorted`.
  [[nodiscard]] Buffer<double> Dcg(Stream& stream, SortedRows const& sorted, float const* labels,
                                   std::uint32_t top_k, bool exp_gain) const;
};

/// Without groups all rows form one query, which is gathered on each process's first device.
class Queries {
 public:
  /// A collective, as is `Whole`.
  explicit Queries(Fields const& fields);

  /// The layout in which every query is whole.
  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  /// `column` itself, or a copy in that layout if the rows are gathered.
  [[nodiscard]] std::shared_ptr<Column<float> const> Whole(Column<float> const& column) const;

  [[nodiscard]] bool Gathers() const { return gathers_; }
  /// Whether this process adds its queries to a global sum. Only one adds a gathered query.
  [[nodiscard]] bool Counts() const { return counts_; }

  [[nodiscard]] LocalQueries const& On(int rank) const { return local_[rank]; }
  [[nodiscard]] std::uint32_t Longest() const { return longest_; }
  [[nodiscard]] double MeanWeight() const { return mean_weight_; }

 private:
  LayoutPtr layout_;
  std::vector<LocalQueries> local_;
  bool gathers_ = false;
  bool counts_ = true;
  std::uint32_t longest_ = 0;
  double mean_weight_ = 0;
};

/// Throw unless the labels suit NDCG, or are all 0 or 1. Both wait for the devices.
void CheckGainLabels(Fields const& fields, bool exp_gain);
void CheckBinaryLabels(Fields const& fields, char const* user);

SHARDWOOD_HD inline double Gain(float label, bool exp_gain) {
  return exp_gain ? PowerOfTwo(static_cast<int>(label)) - 1 : label;
}

/// For a position counted from 0.
SHARDWOOD_HD inline double Discount(std::size_t position) {
  return 1 / Log2(static_cast<double>(position) + 2);
}

}  // namespace shardwood

// Averages a score that each row gets on its own. Only `.cu` files may include this.
#pragma once

#include <cstddef>

#include "objective/labels.h"
#include "objective/sum.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace detail {

template <typename Score>
struct WeightedScore {
  Score score;
  Weights weights;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t column) const {
    double const weight = weights[row];
    if (weight == 0) return {0, 0};  // Even if the score is infinite.
    return {weight * score(row, column), weight};
  }
};

}  // namespace detail

/// The weighted mean of `score(row, column)` over all rows and columns, or 0 if no row has weight.
/// `score_of(rank)` makes the functor `score` for that rank's rows.
template <typename ScoreOf>
double MeanOverRows(Communicator& comm, Fields const& fields, std::size_t n_columns,
                    ScoreOf const& score_of) {
  NvtxRange const range{"elementwise metric"};
  RequireRowWeights(fields);
  auto const sums = SumOverRows<2>(comm, *fields.layout, n_columns, [&](int rank) {
    return detail::WeightedScore<decltype(score_of(rank))>{score_of(rank),
                                                           {fields.weights.On(rank)}};
  });
  Terms<2> total{};
  for (auto const& [score, weight] : sums) total = {total[0] + score, total[1] + weight};
  return total[1] > 0 ? total[0] / total[1] : 0;
}

}  // namespace shardwood

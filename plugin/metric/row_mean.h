// The weighted mean of a score of each row. Only `.cu` files may include this.
#pragma once

#include <cstddef>

#include "objective/labels.h"
#include "objective/sum.h"
#include "runtime/error.h"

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

/// The mean of `score(row, column)`, where `score_of(rank)` makes the score of that rank's rows.
/// Zero if no row has weight.
template <typename ScoreOf>
double MeanOverRows(Fields const& fields, std::size_t n_columns, ScoreOf const& score_of) {
  RequireRowWeights(fields);
  auto const sums = SumOverRows<2>(*fields.layout, n_columns, [&](int rank) {
    return detail::WeightedScore<decltype(score_of(rank))>{score_of(rank),
                                                           {fields.weights.On(rank)}};
  });
  Terms<2> total{};
  for (auto const& [score, weight] : sums) total = {total[0] + score, total[1] + weight};
  return total[1] > 0 ? total[0] / total[1] : 0;
}

}  // namespace shardwood

#include "objective/functions.h"
#include "objective/intercepts.h"
#include "objective/labels.h"
#include "objective/sum.h"

namespace shardwood {
namespace {

struct WeightedLabel {
  LabelledRows rows;
  float scale_pos_weight;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t output) const {
    float const label = rows.Label(row, output);
    double const weight = double{rows.Weight(row)} * (label == 1 ? scale_pos_weight : 1);
    return {weight * label, weight};
  }
};

struct WeightedLogLabel {
  LabelledRows rows;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t output) const {
    double const weight = rows.Weight(row);
    return {weight * Log1p(rows.Label(row, output)), weight};
  }
};

/// `body_of(rank)` makes a functor that returns two terms for each label: a value times its weight,
/// and that weight. A column whose weights add up to 0 has a mean of 0.
template <typename BodyOf>
std::vector<float> ColumnMeans(Communicator& comm, Fields const& fields, BodyOf const& body_of) {
  std::vector<float> means;
  for (auto const& [total, weight] :
       SumOverRows<2>(comm, *fields.layout, fields.labels.Width(), body_of)) {
    means.push_back(weight > 0 ? static_cast<float>(total / weight) : 0);
  }
  return means;
}

}  // namespace

std::vector<float> MeanLabels(Communicator& comm, Fields const& fields, float scale_pos_weight) {
  return ColumnMeans(comm, fields,
                     [&](int rank) { return WeightedLabel{{fields, rank}, scale_pos_weight}; });
}

std::vector<float> LogMeanLabels(Communicator& comm, Fields const& fields) {
  auto labels =
      ColumnMeans(comm, fields, [&](int rank) { return WeightedLogLabel{{fields, rank}}; });
  for (auto& label : labels) label = ClampedExpm1(label);
  return labels;
}

std::vector<float> MajoritySigns(Communicator& comm, Fields const& fields) {
  auto signs = MeanLabels(comm, fields);
  for (auto& share : signs) share = share == 0.5F ? 0 : std::copysign(1.0F, share - 0.5F);
  return signs;
}

}  // namespace shardwood

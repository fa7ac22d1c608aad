#include <algorithm>
#include <cmath>
#include <cstdint>

#include "objective/label_quantiles.h"
#include "objective/labels.h"
#include "objective/sum.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

struct WeightUpTo {
  LabelledRows rows;
  std::uint32_t const* keys;

  SHARDWOOD_HD Terms<1> operator()(std::size_t row, std::size_t k) const {
    return {OrderedBits(rows.Label(row, k)) <= keys[k] ? rows.Weight(row) : 0};
  }
};

/// The weight of the rows whose labels' `OrderedBits` are at most each of `keys`.
std::vector<Terms<1>> WeightsUpTo(Fields const& fields, std::vector<std::uint32_t> const& keys) {
  return Sum<1>(fields.layout->Devices(), keys.size(), [&](int rank, Summation<1> const& sum) {
    Buffer<std::uint32_t> const on_device{sum.device, keys};
    sum.Add(fields.layout->RowsOn(rank), WeightUpTo{{fields, rank}, on_device.Data()});
  });
}

double TotalWeight(Fields const& fields) { return WeightsUpTo(fields, {~0U})[0][0]; }

/// For each of `amounts`, the least label that has that much weight, and some, at or below it.
/// Finds them bit by bit.
std::vector<float> SelectLabels(Fields const& fields, std::vector<double> const& amounts) {
  std::vector<std::uint32_t> keys(amounts.size(), ~0U);
  for (auto bit = 1U << 31; bit != 0; bit /= 2) {
    for (auto& key : keys) key ^= bit;
    auto const weights = WeightsUpTo(fields, keys);
    for (std::size_t k = 0; k < keys.size(); ++k) {
      if (weights[k][0] < amounts[k] || weights[k][0] == 0) keys[k] ^= bit;
    }
  }
  std::vector<float> labels(keys.size());
  std::transform(keys.begin(), keys.end(), labels.begin(), FromOrderedBits);
  return labels;
}

struct KeyIfWeighted {
  LabelledRows rows;
  std::size_t column;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {rows.Weight(row) > 0 ? OrderedBits(rows.Label(row, column)) : Identity(Op::kMax)};
  }
};

/// The largest label that has any weight.
float LargestLabel(Fields const& fields, std::size_t column) {
  auto const& layout = *fields.layout;
  auto const key =
      layout.Devices().Reduce(Op::kMax, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        Accumulate<Op::kMax, 1>(stream, layout.RowsOn(rank), KeyIfWeighted{{fields, rank}, column},
                                out);
      })[0];
  return FromOrderedBits(static_cast<std::uint32_t>(key));
}

}  // namespace

std::vector<float> StepwiseQuantiles(Fields const& fields, std::vector<float> const& alphas) {
  auto const total = TotalWeight(fields);
  std::vector<double> amounts;
  amounts.reserve(alphas.size());
  for (auto const alpha : alphas) amounts.push_back(total * alpha);
  auto labels = SelectLabels(fields, amounts);
  for (std::size_t k = 0; k < alphas.size(); ++k) {
    // The search misses a last label whose weight is too small to change the total.
    if (alphas[k] == 1) labels[k] = LargestLabel(fields, k);
  }
  return labels;
}

std::vector<float> WeightedQuantiles(Fields const& fields, std::vector<float> const& alphas) {
  auto const total = TotalWeight(fields);
  std::vector<double> amounts;
  amounts.reserve(alphas.size());
  for (auto const alpha : alphas) amounts.push_back(total * alpha * (alpha < 1 ? 1 - 0x1p-24 : 1));
  return SelectLabels(fields, amounts);
}

std::vector<float> InterpolatedQuantiles(Fields const& fields, std::vector<float> const& alphas) {
  auto const n = static_cast<double>(fields.layout->TotalRows());
  auto const rank_of = [&](std::size_t k) { return std::clamp(alphas[k] * (n + 1), 1.0, n); };
  std::vector<double> ranks;
  for (std::size_t k = 0; k < alphas.size(); ++k) {
    ranks.insert(ranks.end(), {std::floor(rank_of(k)), std::ceil(rank_of(k))});
  }
  auto const labels = SelectLabels(fields, ranks);
  std::vector<float> quantiles(alphas.size());
  for (std::size_t k = 0; k < alphas.size(); ++k) {
    double const below = labels[2 * k];
    quantiles[k] =
        static_cast<float>(below + (rank_of(k) - ranks[2 * k]) * (labels[2 * k + 1] - below));
  }
  return quantiles;
}

}  // namespace shardwood

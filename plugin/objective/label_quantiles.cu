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
std::vector<Terms<1>> WeightsUpTo(Communicator& comm, Fields const& fields,
                                  std::vector<std::uint32_t> const& keys) {
  return SumOverDevices<1>(
      comm, fields.layout->Devices(), keys.size(), [&](int rank, Summation<1> const& sum) {
        Buffer<std::uint32_t> const on_device{sum.stream, keys};
        sum.Add(fields.layout->RowsOn(rank), WeightUpTo{{fields, rank}, on_device.Data()});
      });
}

double TotalWeight(Communicator& comm, Fields const& fields) {
  return WeightsUpTo(comm, fields, {~0U})[0][0];
}

/// For each of `amounts`, the least label such that the rows at or below it weigh at least that
/// much, and more than 0.
///
/// This is a binary search over the labels' `OrderedBits`, with one sum over all rows for each of
/// the 32 bits. It clears a bit of the key, and sets it again if too little weight is left.
std::vector<float> SelectLabels(Communicator& comm, Fields const& fields,
                                std::vector<double> const& amounts) {
  std::vector<std::uint32_t> keys(amounts.size(), ~0U);
  for (auto bit = 1U << 31; bit != 0; bit /= 2) {
    for (auto& key : keys) key ^= bit;
    auto const weights = WeightsUpTo(comm, fields, keys);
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
float LargestLabel(Communicator& comm, Fields const& fields, std::size_t column) {
  auto const& layout = *fields.layout;
  auto const key =
      layout.Devices().Reduce(comm, Op::kMax, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        Accumulate<Op::kMax, 1>(stream, layout.RowsOn(rank), KeyIfWeighted{{fields, rank}, column},
                                out);
      })[0];
  return FromOrderedBits(static_cast<std::uint32_t>(key));
}

}  // namespace

std::vector<float> StepwiseQuantiles(Communicator& comm, Fields const& fields,
                                     std::vector<float> const& alphas) {
  auto const total = TotalWeight(comm, fields);
  std::vector<double> amounts;
  amounts.reserve(alphas.size());
  for (auto const alpha : alphas) amounts.push_back(total * alpha);
  auto labels = SelectLabels(comm, fields, amounts);
  for (std::size_t k = 0; k < alphas.size(); ++k) {
    // The search misses a last label whose weight is too small to change the total.
    if (alphas[k] == 1) labels[k] = LargestLabel(comm, fields, k);
  }
  return labels;
}

std::vector<float> WeightedQuantiles(Communicator& comm, Fields const& fields,
                                     std::vector<float> const& alphas) {
  auto const total = TotalWeight(comm, fields);
  std::vector<double> amounts;
  amounts.reserve(alphas.size());
  for (auto const alpha : alphas) amounts.push_back(total * alpha * (alpha < 1 ? 1 - 0x1p-24 : 1));
  return SelectLabels(comm, fields, amounts);
}

std::vector<float> InterpolatedQuantiles(Communicator& comm, Fields const& fields,
                                         std::vector<float> const& alphas) {
  auto const n = static_cast<double>(fields.layout->TotalRows());
  auto const position_of = [&](std::size_t k) { return std::clamp(alphas[k] * (n + 1), 1.0, n); };
  std::vector<double> positions;
  for (std::size_t k = 0; k < alphas.size(); ++k) {
    positions.insert(positions.end(), {std::floor(position_of(k)), std::ceil(position_of(k))});
  }
  auto const labels = SelectLabels(comm, fields, positions);
  std::vector<float> quantiles(alphas.size());
  for (std::size_t k = 0; k < alphas.size(); ++k) {
    double const below = labels[2 * k];
    quantiles[k] = static_cast<float>(below + (position_of(k) - positions[2 * k]) *
                                                  (labels[2 * k + 1] - below));
  }
  return quantiles;
}

}  // namespace shardwood

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "collective/communicator.h"
#include "data/sketch/quantiles.h"
#include "data/sketch/sketch.h"
#include "data/sketch/small_cuts.h"
#include "data/sketch/sorted_features.h"
#include "runtime/error.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

/// What needs no sorting. The extremes are over all rows, whatever their weight.
struct Census {
  std::size_t n_rows;
  /// Each feature's values and those of them without weight, and then the weight of all rows.
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> extremes;  ///< Each feature's largest `OrderedBits` of x and of -x.

  [[nodiscard]] std::size_t Values(std::size_t feature) const { return counts[2 * feature]; }
  [[nodiscard]] std::size_t Weighty(std::size_t feature) const {
    return Values(feature) - counts[2 * feature + 1];
  }
  [[nodiscard]] float Largest(std::size_t feature) const { return Extreme(feature, 0); }
  [[nodiscard]] float Smallest(std::size_t feature) const { return -Extreme(feature, 1); }
  [[nodiscard]] float Extreme(std::size_t feature, int side) const {
    return Values(feature) == 0 ? 0 : FromOrderedBits(extremes[2 * feature + side]);
  }
};

/// Takes a tile of dense rows of one feature, or one sparse row.
template <Op kOp>
struct TakeCensus {
  static constexpr std::size_t kTileRows = 512;
  RawView raw;
  float const* weights;
  std::int64_t* out;

  [[nodiscard]] std::size_t Items() const {
    return raw.offsets != nullptr ? raw.n_rows : DivRoundUp(raw.n_rows, kTileRows) * raw.n_columns;
  }

  [[nodiscard]] SHARDWOOD_HD int LacksWeight(std::size_t row) const {
    return weights == nullptr || weights[row] > 0 ? 0 : 1;
  }

  SHARDWOOD_HD void Report(std::size_t feature, std::int64_t count, std::int64_t weightless,
                           float low, float high) const {
    if constexpr (kOp == Op::kSum) {
      AtomicAdd(out + 2 * feature, count);
      if (weightless != 0) AtomicAdd(out + 2 * feature + 1, weightless);
    } else {
      AtomicMax(out + 2 * feature, OrderedBits(high));
      AtomicMax(out + 2 * feature + 1, OrderedBits(-low));
    }
  }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    if (raw.offsets != nullptr) {
      raw.ForEachValue(item, [&](std::uint32_t feature, float x) {
        Report(feature, 1, LacksWeight(item), x, x);
      });
      return;
    }
    auto const feature = static_cast<std::uint32_t>(item % raw.n_columns);
    auto const first = item / raw.n_columns * kTileRows;
    std::int64_t count = 0;
    std::int64_t weightless = 0;
    auto low = static_cast<float>(kInfinity);
    auto high = -low;
    for (auto row = first; row < std::min(raw.n_rows, first + kTileRows); ++row) {
      auto const x = raw.At(row, feature);
      count += IsNan(x) ? 0 : 1;
      weightless += IsNan(x) ? 0 : LacksWeight(row);
      low = x < low ? x : low;
      high = x > high ? x : high;
    }
    if (count > 0) Report(feature, count, weightless, low, high);
  }
};

struct RowUnits {
  WeightUnits units;
  float const* weights;

  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {weights != nullptr ? units(weights[row]) : 1};
  }
};

Census CensusOf(RawMatrix const& raw, Column<float> const& weights, WeightUnits units) {
  auto& group = raw.Rows()->Devices();
  auto const n = raw.Columns();
  auto const count = [&](int rank, Stream& stream, std::int64_t* out) {
    TakeCensus<Op::kSum> const body{raw.On(rank), weights.On(rank), out};
    ForEach(stream, body.Items(), body, 256);
    Accumulate<Op::kSum, 1>(stream, body.raw.n_rows, RowUnits{units, weights.On(rank)},
                            out + 2 * n);
  };
  auto const bound = [&](int rank, Stream& stream, std::int64_t* out) {
    TakeCensus<Op::kMax> const body{raw.On(rank), nullptr, out};
    ForEach(stream, body.Items(), body, 256);
  };
  return {raw.Rows()->TotalRows(), group.Reduce(Op::kSum, 2 * n + 1, count),
          group.Reduce(Op::kMax, 2 * n, bound)};
}

std::vector<float> CategoryCuts(float low, float high, std::size_t feature, std::size_t at_least) {
  if (!IsCategory(low) || !IsCategory(high)) {
    Fail("Invalid categorical value detected: feature ", feature, " holds ", low < 0 ? low : high,
         ". Category codes must be non-negative and less than ", kMaxCategories, ".");
  }
  std::vector<float> cuts(std::max(static_cast<std::size_t>(high) + 1, at_least));
  std::iota(cuts.begin(), cuts.end(), 0.0F);
  return cuts;
}

float LastCut(float largest) { return largest + (std::abs(largest) + 1e-5F); }

using Values = std::vector<std::uint32_t>;

/// Reduces `values`, all the distinct ones of each of the `small` features, to those that start
/// bins.
void KeepSmallCuts(SortedFeatures const& sorted, std::vector<std::size_t> const& small,
                   std::vector<std::size_t> const& n_values, std::size_t max_bin,
                   std::vector<Values>* values) {
  if (small.empty()) return;
  std::vector<SortedFeatures::Query> queries;
  for (auto const i : small) {
    for (auto const value : (*values)[i]) queries.push_back({i, value});
    queries.push_back({i, SortedFeatures::kAbsent});
  }
  auto const below = sorted.WeightBelow(queries);
  auto const* next = below.data();
  for (auto const i : small) {
    auto const all = std::exchange((*values)[i], {});
    for (auto const start : SmallBinStarts({next, all.size() + 1}, n_values[i], max_bin)) {
      (*values)[i].push_back(all[start]);
    }
    next += all.size() + 1;
  }
}

/// Fills in the cuts of the numeric ones among `features`.
void SketchBatch(SortedFeatures const& sorted, std::vector<std::uint32_t> const& features,
                 Census const& census, std::span<std::uint8_t const> categorical,
                 std::size_t max_bin, std::vector<std::vector<float>>* cuts) {
  constexpr std::size_t kSmallRows = 1 << 15;
  auto const is_small = [&](std::uint32_t feature) {
    return census.n_rows <= kSmallRows && HasSmallCuts(census.Weighty(feature), max_bin);
  };
  std::vector<std::size_t> limits;
  std::vector<SortedFeatures::Query> ends;
  for (auto const feature : features) {
    ends.push_back({limits.size(), SortedFeatures::kAbsent});
    auto const n_values = categorical[feature] != 0 ? 0 : census.Weighty(feature);
    limits.push_back(is_small(feature) ? n_values : std::min(n_values, max_bin + 1));
  }
  auto bin_starts = sorted.Smallest(limits);
  auto const totals = sorted.WeightBelow(ends);

  std::vector<std::size_t> small;
  std::vector<QuantileRequest> requests;
  for (std::size_t i = 0; i < features.size(); ++i) {
    if (bin_starts[i].size() <= max_bin) continue;
    // Giving up one bin for "missing" keeps the default's cells at one byte. A small matrix has no
    // need of that.
    bool const reserves_a_code =
        max_bin == 256 && census.n_rows > kSmallRows && totals[i] < census.counts.back();
    if (is_small(features[i])) {
      small.push_back(i);
    } else {
      requests.push_back({i, totals[i], reserves_a_code ? max_bin - 1 : max_bin});
    }
  }
  KeepSmallCuts(sorted, small, limits, max_bin, &bin_starts);
  auto quantiles = Quantiles(sorted, requests);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    auto& starts = bin_starts[requests[i].feature];
    auto& found = quantiles[i];
    if (found.front() == starts[0]) found.front() = starts[1];  // No bin may be empty.
    found.erase(std::unique(found.begin(), found.end()), found.end());
    starts.resize(1);
    starts.insert(starts.end(), found.begin(), found.end());
  }

  for (std::size_t i = 0; i < features.size(); ++i) {
    if (categorical[features[i]] != 0) continue;
    auto& out = (*cuts)[features[i]];
    for (std::size_t bin = 1; bin < bin_starts[i].size(); ++bin) {
      out.push_back(FromOrderedBits(bin_starts[i][bin]));
    }
    out.push_back(LastCut(census.Largest(features[i])));
  }
}

/// Sparse values are sorted with their categorical features, since they are sorted all at once.
std::vector<std::vector<std::uint32_t>> Batches(std::span<std::uint8_t const> categorical,
                                                std::size_t size) {
  std::vector<std::vector<std::uint32_t>> batches;
  for (std::uint32_t feature = 0; feature < categorical.size(); ++feature) {
    if (categorical[feature] != 0 && size != Sketch::kAllAtOnce) continue;
    if (batches.empty() || batches.back().size() == size) batches.emplace_back();
    batches.back().push_back(feature);
  }
  return batches;
}

}  // namespace

Sketch::Sketch(Column<float> const& weights, std::vector<std::uint8_t> categorical, int max_bin,
               Cuts const& given, Inspect inspect)
    : weights_{weights},
      units_{weights},
      max_bin_{max_bin},
      given_{given},
      inspect_{std::move(inspect)},
      summary_{.categorical = std::move(categorical)} {}

void Sketch::Add(RawMatrix const& raw, std::size_t sorted_at_once) {
  auto const first = summary_.cuts.Features();
  auto const categorical = std::span{summary_.categorical}.subspan(first, raw.Columns());
  auto const census = CensusOf(raw, weights_, units_);
  for (std::size_t i = 0; inspect_ && i < raw.Columns(); ++i) {
    inspect_(first + i, census.Smallest(i), census.Largest(i));
  }
  bool const has_cuts = given_.Features() > 0;
  std::vector<std::vector<float>> cuts(raw.Columns());
  if (!has_cuts) {
    for (auto const& batch : Batches(categorical, sorted_at_once)) {
      SketchBatch({raw, weights_, units_, batch}, batch, census, categorical, max_bin_, &cuts);
    }
  }

  auto& all = summary_.cuts.values;
  for (std::size_t i = 0; i < raw.Columns(); ++i) {
    auto const feature = first + i;
    auto const count = census.Values(i);
    auto own = std::move(cuts[i]);
    if (categorical[i] != 0) {
      own = CategoryCuts(census.Smallest(i), census.Largest(i), feature,
                         has_cuts ? given_.Bins(feature) : 0);
    } else if (has_cuts) {
      own.assign(given_.values.data() + given_.starts[feature],
                 given_.values.data() + given_.starts[feature + 1]);
      if (count > 0 && (own.empty() || census.Largest(i) >= own.back())) {
        own.push_back(LastCut(census.Largest(i)));
      }
    }
    if (all.size() + own.size() > kMaxTotalBins) {
      Fail("The features need more than ", kMaxTotalBins, " bins together. Lower max_bin, or ",
           "number the categories from 0 without gaps.");
    }
    all.insert(all.end(), own.begin(), own.end());
    summary_.cuts.starts.push_back(static_cast<std::uint32_t>(all.size()));
    summary_.has_missing.push_back(count < raw.Rows()->TotalRows() ? 1 : 0);
    summary_.n_values += count;
  }
}

}  // namespace shardwood

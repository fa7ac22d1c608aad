#include "data/sketch/sketch.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "data/sketch/feature_stats.h"
#include "data/sketch/quantiles.h"
#include "data/sketch/small_cuts.h"
#include "data/sketch/sorted_features.h"
#include "runtime/error.h"
#include "runtime/math.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

/// One cut for each code from 0 up to `high`, but `at_least` this many.
std::vector<float> CategoryCuts(float low, float high, std::size_t feature, std::size_t at_least) {
  if (!IsCategory(low) || !IsCategory(high)) {
    Fail("Invalid categorical value detected: feature ", feature, " holds ", low < 0 ? low : high,
         ". Category codes must be non-negative and less than ", kMaxCategories, ".");
  }
  std::vector<float> cuts(std::max(static_cast<std::size_t>(high) + 1, at_least));
  std::iota(cuts.begin(), cuts.end(), 0.0F);
  return cuts;
}

/// A cut above the largest value, by XGBoost's formula.
float LastCut(float largest) { return largest + (std::abs(largest) + 1e-5F); }

using Values = std::vector<std::uint32_t>;

/// For each of the `small` features, `values` comes with all its distinct values. This keeps only
/// those that start a bin in XGBoost's own cuts.
void KeepSmallCuts(Communicator& comm, SortedFeatures const& sorted,
                   std::vector<std::size_t> const& small, std::vector<std::size_t> const& n_values,
                   std::size_t max_bin, std::vector<Values>* values) {
  if (small.empty()) return;
  std::vector<SortedFeatures::Lookup> lookups;
  for (auto const i : small) {
    for (auto const value : (*values)[i]) lookups.push_back({i, value});
    lookups.push_back({i, SortedFeatures::kAbsent});
  }
  auto const below = sorted.WeightBelow(comm, lookups);
  auto const* next = below.data();
  for (auto const i : small) {
    auto const all = std::exchange((*values)[i], {});
    for (auto const start : SmallBinStarts({next, all.size() + 1}, n_values[i], max_bin)) {
      (*values)[i].push_back(all[start]);
    }
    next += all.size() + 1;
  }
}

/// Fills in the cuts of the numeric ones among `features`, in one of three ways. A feature with at
/// most `max_bin` distinct values gets a bin for each. A small one gets XGBoost's own cuts. Any
/// other gets exact quantiles.
void SketchBatch(Communicator& comm, SortedFeatures const& sorted,
                 std::vector<std::uint32_t> const& features, FeatureStats const& stats,
                 std::span<std::uint8_t const> categorical, std::size_t max_bin,
                 std::vector<std::vector<float>>* cuts) {
  constexpr std::size_t kSmallRows = 1 << 15;
  auto const is_small = [&](std::uint32_t feature) {
    return stats.Rows() <= kSmallRows && HasSmallCuts(stats.WeightedValues(feature), max_bin);
  };
  // List all distinct values of a small feature. For another, one more than `max_bin` is enough to
  // tell whether it needs quantiles.
  std::vector<std::size_t> limits;
  std::vector<SortedFeatures::Lookup> ends;
  for (auto const feature : features) {
    ends.push_back({limits.size(), SortedFeatures::kAbsent});
    auto const n_values = categorical[feature] != 0 ? 0 : stats.WeightedValues(feature);
    limits.push_back(is_small(feature) ? n_values : std::min(n_values, max_bin + 1));
  }
  auto bin_starts = sorted.Smallest(comm, limits);
  auto const totals = sorted.WeightBelow(comm, ends);

  std::vector<std::size_t> small;
  std::vector<QuantileRequest> requests;
  for (std::size_t i = 0; i < features.size(); ++i) {
    if (bin_starts[i].size() <= max_bin) continue;
    // With the default of 256 bins, a code for "missing" would make each cell take two bytes. So a
    // feature with missing values gives up one bin, unless the matrix is too small for that to pay.
    bool const reserves_a_code =
        max_bin == 256 && stats.Rows() > kSmallRows && totals[i] < stats.TotalWeight();
    if (is_small(features[i])) {
      small.push_back(i);
    } else {
      requests.push_back({i, totals[i], reserves_a_code ? max_bin - 1 : max_bin});
    }
  }
  KeepSmallCuts(comm, sorted, small, limits, max_bin, &bin_starts);
  auto quantiles = Quantiles(comm, sorted, requests);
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
    out.push_back(LastCut(stats.Largest(features[i])));
  }
}

/// Groups the features that must be sorted into batches of `size`. Categorical features need no
/// sorting, but sparse values can only be sorted all together, so `kAllAtOnce` includes them.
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

Sketch::Sketch(Communicator& comm, Column<float> const& weights,
               std::vector<std::uint8_t> categorical, int max_bin, Cuts const& given,
               CheckRange check_range)
    : weights_{weights},
      units_{comm, weights},
      max_bin_{max_bin},
      given_{given},
      check_range_{std::move(check_range)},
      summary_{.categorical = std::move(categorical)} {}

void Sketch::Add(Communicator& comm, RawMatrix const& raw, std::size_t sorted_at_once) {
  NvtxRange const range{"sketch"};
  auto const first = summary_.cuts.Features();
  auto const categorical = std::span{summary_.categorical}.subspan(first, raw.Columns());
  auto const stats = FeatureStats::Of(comm, raw, weights_, units_);
  for (std::size_t i = 0; check_range_ && i < raw.Columns(); ++i) {
    check_range_(first + i, stats.Smallest(i), stats.Largest(i));
  }
  bool const has_cuts = given_.Features() > 0;
  std::vector<std::vector<float>> cuts(raw.Columns());
  if (!has_cuts) {
    for (auto const& batch : Batches(categorical, sorted_at_once)) {
      SketchBatch(comm, {raw, weights_, units_, batch}, batch, stats, categorical, max_bin_, &cuts);
    }
  }

  auto& all = summary_.cuts.values;
  for (std::size_t i = 0; i < raw.Columns(); ++i) {
    auto const feature = first + i;
    auto const count = stats.Values(i);
    auto own = std::move(cuts[i]);
    if (categorical[i] != 0) {
      own = CategoryCuts(stats.Smallest(i), stats.Largest(i), feature,
                         has_cuts ? given_.Bins(feature) : 0);
    } else if (has_cuts) {
      own.assign(given_.values.data() + given_.starts[feature],
                 given_.values.data() + given_.starts[feature + 1]);
      if (count > 0 && (own.empty() || stats.Largest(i) >= own.back())) {
        own.push_back(LastCut(stats.Largest(i)));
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

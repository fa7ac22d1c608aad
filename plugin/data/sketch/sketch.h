// Exact weighted quantiles of sharded values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "data/bins/bins.h"
#include "data/layout/column.h"
#include "data/raw.h"
#include "data/sketch/weight_units.h"

namespace shardwood {

/// Category codes are stored as floats, which count exactly up to here.
constexpr std::uint32_t kMaxCategories = 1 << 24;
/// Of all features together. Each has at least one.
constexpr std::size_t kMaxTotalBins = std::size_t{1} << 30;

constexpr bool IsCategory(float value) { return value >= 0 && value < kMaxCategories; }

/// Finds each feature's cuts. They depend on the values and weights alone, and not on the layout or
/// on how the features are batched. In a distributed job, all processes must batch them alike.
///
/// Rows of weight zero do not count. A feature with at most `max_bin` distinct values gets a bin
/// for each. For small matrices, see `small_cuts.h`.
class Sketch {
 public:
  /// Sees a feature's extremes before it is sorted, and may throw.
  using Inspect = std::function<void(std::size_t feature, float smallest, float largest)>;
  static constexpr std::size_t kAllAtOnce = SIZE_MAX;

  /// `weights` may be absent. If `given` has features, its numeric cuts are used, and values from a
  /// feature's last cut on get one more bin, so that this cut too tells them from the others.
  Sketch(Column<float> const& weights, std::vector<std::uint8_t> categorical, int max_bin,
         Cuts const& given, Inspect inspect);

  /// `raw` holds the next features. Sparse ones need `kAllAtOnce`.
  void Add(RawMatrix const& raw, std::size_t sorted_at_once);
  [[nodiscard]] FeatureSummary Finish() { return std::move(summary_); }

 private:
  Column<float> const& weights_;
  WeightUnits units_;
  int max_bin_;
  Cuts const& given_;
  Inspect inspect_;
  FeatureSummary summary_;
};

}  // namespace shardwood

// The sketch: finds the cuts of each feature from the values on all shards and workers.
//
// XGBoost's sketch is approximate, and its result depends on how the rows are split up. This one
// sorts the values and finds exact weighted quantiles, so that every layout gives the same cuts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "collective/communicator.h"
#include "data/cuts.h"
#include "data/layout/column.h"
#include "data/raw.h"
#include "data/sketch/weight_units.h"

namespace shardwood {

/// Category codes are stored as floats, which count exactly up to here.
constexpr std::uint32_t kMaxCategories = 1 << 24;
/// The most bins that all features may have together. Each feature has at least one, so this also
/// limits the number of features.
constexpr std::size_t kMaxTotalBins = std::size_t{1} << 30;

constexpr bool IsCategory(float value) { return value >= 0 && value < kMaxCategories; }

/// Takes the features in batches. The cuts depend on the values and weights alone, and not on the
/// batches, but in a distributed job all workers must use the same batches.
///
/// Rows of weight zero do not count. A feature with at most `max_bin` distinct values gets a bin
/// for each. For small matrices, see `small_cuts.h`.
class Sketch {
 public:
  /// Is shown each feature's extremes before the feature is sorted, and throws if they are invalid.
  using CheckRange = std::function<void(std::size_t feature, float smallest, float largest)>;
  static constexpr std::size_t kAllAtOnce = SIZE_MAX;

  /// `weights` may be absent, and `check_range` may be empty.
  ///
  /// If `given` has features, as the cuts of a reference matrix do, nothing is sorted and its
  /// numeric cuts are used. Values at or above a feature's last cut then get one more bin. Without
  /// it they would share the last bin, and a split at that cut could not send them the right way.
  Sketch(Communicator& comm, Column<float> const& weights, std::vector<std::uint8_t> categorical,
         int max_bin, Cuts const& given, CheckRange check_range);

  /// Finds the cuts of the next features, which `raw` holds. It sorts `sorted_at_once` of them at a
  /// time. If `raw` is sparse, that must be `kAllAtOnce`.
  void Add(Communicator& comm, RawMatrix const& raw, std::size_t sorted_at_once);
  [[nodiscard]] FeatureSummary Finish() { return std::move(summary_); }

 private:
  Column<float> const& weights_;
  WeightUnits units_;
  int max_bin_;
  Cuts const& given_;
  CheckRange check_range_;
  FeatureSummary summary_;
};

}  // namespace shardwood

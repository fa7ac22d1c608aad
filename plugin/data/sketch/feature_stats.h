// What the sketch learns about each feature without sorting it: its counts and its extremes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/communicator.h"
#include "data/raw.h"
#include "data/sketch/weight_units.h"
#include "runtime/math.h"

namespace shardwood {

/// Everything here is over the rows of all workers.
class FeatureStats {
 public:
  /// `weights` may be absent.
  static FeatureStats Of(Communicator& comm, RawMatrix const& raw, Column<float> const& weights,
                         WeightUnits units);

  [[nodiscard]] std::size_t Rows() const { return n_rows_; }
  /// The weight of all rows, in units.
  [[nodiscard]] std::int64_t TotalWeight() const { return counts_.back(); }
  /// How many of the feature's values are not missing.
  [[nodiscard]] std::size_t Values(std::size_t feature) const { return counts_[2 * feature]; }
  /// How many of those are in rows of positive weight.
  [[nodiscard]] std::size_t WeightedValues(std::size_t feature) const {
    return Values(feature) - counts_[2 * feature + 1];
  }
  /// The extremes include rows of weight zero. They are 0 for a feature without values.
  [[nodiscard]] float Largest(std::size_t feature) const { return Extreme(feature, 0); }
  [[nodiscard]] float Smallest(std::size_t feature) const { return -Extreme(feature, 1); }

 private:
  [[nodiscard]] float Extreme(std::size_t feature, int side) const {
    return Values(feature) == 0 ? 0 : FromOrderedBits(extremes_[2 * feature + side]);
  }

  std::size_t n_rows_ = 0;
  /// Two for each feature: its values, and those of weight zero. The total weight comes last.
  std::vector<std::int64_t> counts_;
  /// Two for each feature: the largest `OrderedBits` of x and of -x. One maximum thus finds both.
  std::vector<std::int64_t> extremes_;
};

}  // namespace shardwood

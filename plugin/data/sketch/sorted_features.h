// Sorts a batch of features on each device, and answers questions about the values of all devices
// and workers as if they had been sorted together. No rows move between devices for this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/communicator.h"
#include "data/raw.h"
#include "data/sketch/weight_units.h"

namespace shardwood {

/// Here a value is the `OrderedBits` of a float, a weight is in `WeightUnits`, and features are
/// counted from 0 within the batch.
class SortedFeatures {
 public:
  struct Lookup {
    std::size_t feature;
    std::int64_t argument;  ///< A value for `WeightBelow`, and a weight for `ValueAt`.
  };

  /// Sparse values are sorted all at once, so `features` must then be consecutive from 0.
  SortedFeatures(RawMatrix const& raw, Column<float> const& weights, WeightUnits units,
                 std::vector<std::uint32_t> const& features);

  /// For each feature, its smallest distinct values of positive weight: `limits[feature]` at most.
  [[nodiscard]] std::vector<std::vector<std::uint32_t>> Smallest(
      Communicator& comm, std::vector<std::size_t> const& limits) const;
  /// The weight of the values below each argument.
  [[nodiscard]] std::vector<std::int64_t> WeightBelow(Communicator& comm,
                                                      std::vector<Lookup> const& lookups) const;
  /// The largest value that has at most each argument's weight below it: a weighted quantile. The
  /// argument must be less than the feature's total weight.
  [[nodiscard]] std::vector<std::uint32_t> ValueAt(Communicator& comm,
                                                   std::vector<Lookup> const& lookups) const;

  /// Stands for a missing value, and sorts after all others.
  static constexpr std::uint32_t kAbsent = 0xFFFFFFFF;

 private:
  /// What one rank has sorted.
  struct Part {
    Buffer<std::uint64_t> keys;  ///< The feature in the high 32 bits, and the value in the low.
    Buffer<std::int64_t> sums;   ///< The weight before each key. Empty without weights.
    Buffer<std::size_t> starts;  ///< Each feature's first key, and then the end.
  };

  DeviceGroup& group_;
  std::vector<Part> parts_;
};

}  // namespace shardwood

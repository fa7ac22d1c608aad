#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/raw.h"
#include "data/sketch/weight_units.h"

namespace shardwood {

/// The values of some features, sorted on each device, to answer questions about their global
/// order. Values are `OrderedBits`, and features are counted within the batch.
class SortedFeatures {
 public:
  struct Query {
    std::size_t feature;
    std::int64_t argument;
  };

  /// Sparse values are sorted all at once, so `features` must then be consecutive from 0.
  SortedFeatures(RawMatrix const& raw, Column<float> const& weights, WeightUnits units,
                 std::vector<std::uint32_t> const& features);

  /// For each feature, its smallest distinct values of positive weight: `limits[feature]` at most.
  [[nodiscard]] std::vector<std::vector<std::uint32_t>> Smallest(
      std::vector<std::size_t> const& limits) const;
  /// The weight of the values below each argument.
  [[nodiscard]] std::vector<std::int64_t> WeightBelow(std::vector<Query> const& queries) const;
  /// The value that holds the unit of weight at each argument, which must be below the total.
  [[nodiscard]] std::vector<std::uint32_t> ValueAt(std::vector<Query> const& queries) const;

  /// Above every value.
  static constexpr std::uint32_t kAbsent = 0xFFFFFFFF;

 private:
  struct Part {
    Buffer<std::uint64_t> keys;  ///< The feature, and then 32 bits of value.
    Buffer<std::int64_t> sums;   ///< Of the weights before each key. Empty without weights.
    Buffer<std::size_t> starts;  ///< Each feature's first key, and then the end.
  };

  DeviceGroup& group_;
  std::vector<Part> parts_;
};

}  // namespace shardwood

// The boundaries between the bins of each feature, which XGBoost calls cuts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardwood {

/// A value lies in the first bin whose cut is above it, or else in the last. A categorical feature
/// has one bin for each category code, and the codes are its cuts.
struct Cuts {
  std::vector<std::uint32_t> starts{0};  ///< Each feature's first bin, and then the total.
  std::vector<float> values;             ///< One cut a bin, feature after feature.

  [[nodiscard]] std::size_t Features() const { return starts.size() - 1; }
  [[nodiscard]] std::uint32_t Bins(std::size_t feature) const {
    return starts[feature + 1] - starts[feature];
  }
};

/// What the sketch has learnt about the features, from the rows of all workers.
struct FeatureSummary {
  Cuts cuts;
  std::vector<std::uint8_t> categorical;  ///< One flag a feature.
  std::vector<std::uint8_t> has_missing;  ///< One flag a feature.
  std::size_t n_values = 0;               ///< How many values are not missing.
};

}  // namespace shardwood

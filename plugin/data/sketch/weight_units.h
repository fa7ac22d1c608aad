// Turns sample weights into integers, called units, because sums of integers are the same in any
// order and sums of floats are not.
#pragma once

#include <cmath>
#include <cstdint>

#include "collective/communicator.h"
#include "data/layout/column.h"
#include "runtime/portable.h"

namespace shardwood {

class WeightUnits {
 public:
  /// Chooses a scale at which the units of all workers' rows add up to less than 2^63. `weights`
  /// may be absent.
  WeightUnits(Communicator& comm, Column<float> const& weights);

  /// A positive weight gets at least one unit.
  [[nodiscard]] SHARDWOOD_HD std::int64_t operator()(float weight) const {
    auto const units = static_cast<std::int64_t>(weight * scale_);
    return weight > 0 && units == 0 ? 1 : units;
  }
  [[nodiscard]] double PerWeight() const { return scale_; }

 private:
  double scale_ = 1;
};

/// The units of items [begin, end), from their exclusive prefix sums. Sums that run on through many
/// features may have wrapped around, which the unsigned difference undoes. If `sums` is null, each
/// item is one unit.
SHARDWOOD_HD inline std::int64_t UnitsBetween(std::int64_t const* sums, std::size_t begin,
                                              std::size_t end) {
  if (sums == nullptr) return static_cast<std::int64_t>(end - begin);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(sums[end]) -
                                   static_cast<std::uint64_t>(sums[begin]));
}

}  // namespace shardwood

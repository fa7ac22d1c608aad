// Prediction with the linked layout. These queue their work on `device`, which must be current.
#pragma once

#include <cstdint>

#include "data/raw.h"
#include "predict/forest.h"
#include "runtime/device.h"

namespace shardwood::predict {

/// Trees [begin, end) of a forest on a device.
struct LinkedView {
  ForestView forest;
  std::uint32_t begin;
  std::uint32_t end;
  float const* weights;  ///< One for each of these trees, or null.
  bool numeric;          ///< None of them has a categorical split.

  [[nodiscard]] SHARDWOOD_HD float Weight(std::uint32_t tree) const {
    return weights != nullptr ? weights[tree - begin] : 1.0F;
  }
};

/// Adds the trees, in order, to `margins`, [row][output].
void AddLinked(Device& device, LinkedView const& trees, RawView const& rows, float* margins);

/// Writes the id of each leaf that a row reaches to `out`, [row][tree].
void FindLeafIds(Device& device, LinkedView const& trees, RawView const& rows, float* out);

}  // namespace shardwood::predict

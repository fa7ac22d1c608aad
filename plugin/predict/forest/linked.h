// Prediction with the linked layout. The functions queue their work on `stream`, which must be
// current.
#pragma once

#include <cstdint>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "predict/forest/walk.h"
#include "runtime/stream.h"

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

  /// Adds `kWays` trees from `first` on to a row's `margins`, which lie `kStride` apart.
  template <int kWays, Splits kSplits, std::uint32_t kStride, typename Row>
  SHARDWOOD_HD void AddGroup(std::uint32_t first, Row const& row, float* margins) const {
    auto const leaves = FindLeafValues<kWays, kSplits>(forest, first, row);
    for (int way = 0; way < kWays; ++way) {
      auto const output = forest.trees[first + way].output;
      auto const weight = Weight(first + way);
      if (output != Tree::kAllOutputs) {
        margins[output * kStride] += weight * leaves[way];
        continue;
      }
      auto const* values = LeafVector(forest, leaves[way]);
      for (std::uint32_t k = 0; k < forest.n_outputs; ++k)
        margins[k * kStride] += weight * values[k];
    }
  }

  /// Adds trees [first, last), in order.
  template <int kWays, Splits kSplits, std::uint32_t kStride = 1, typename Row>
  SHARDWOOD_HD void Add(std::uint32_t first, std::uint32_t last, Row const& row,
                        float* margins) const {
    for (; first + kWays <= last; first += kWays) {
      AddGroup<kWays, kSplits, kStride>(first, row, margins);
    }
    if constexpr (kWays > 1) Add<kWays / 2, kSplits, kStride>(first, last, row, margins);
  }
};

/// Adds the trees, in order, to `margins`, [row][output].
void AddLinked(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins);

/// The same, with a thread for each pair of a row and a tree: for rows too few to fill a GPU.
void AddLinkedByTree(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins);

/// Writes the id of each leaf that a row reaches to `out`, [row][tree].
void FindLeafIds(Stream& stream, LinkedView const& trees, RawView const& rows, float* out);

namespace gpu {
/// `AddLinked` for full rows, which it keeps in shared memory. False if they do not fit.
bool AddLinkedInTiles(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins);
}  // namespace gpu

}  // namespace shardwood::predict

// Prediction with trees in the linked format (forest.h). The functions queue their work on
// `stream`, which must be current.
//
// Every kernel adds the trees to a row's margins in the order of the trees. Float addition depends
// on the order, so this is what makes all of them give the same bits.
#pragma once

#include <cstddef>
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
  bool numeric;          ///< Whether none of these trees has a categorical split.

  [[nodiscard]] SHARDWOOD_HD float Weight(std::uint32_t tree) const {
    return weights != nullptr ? weights[tree - begin] : 1.0F;
  }

  /// Adds the leaf of `tree` whose `Node::value` is `leaf` to a row's `margins`, which are
  /// `kStride` floats apart.
  template <std::uint32_t kStride = 1>
  SHARDWOOD_HD void AddLeaf(std::uint32_t tree, float leaf, float* margins) const {
    auto const output = forest.trees[tree].output;
    auto const weight = Weight(tree);
    if (output != Tree::kAllOutputs) {
      margins[output * kStride] += weight * leaf;
      return;
    }
    auto const* values = LeafVector(forest, leaf);
    for (std::uint32_t k = 0; k < forest.n_outputs; ++k) margins[k * kStride] += weight * values[k];
  }

  /// Returns `margin` plus what trees [first, last) add to output `k`, given their `leaves`.
  [[nodiscard]] SHARDWOOD_HD float SumLeaves(std::uint32_t first, std::uint32_t last,
                                             float const* leaves, std::uint32_t k,
                                             float margin) const {
#pragma unroll 8
    for (auto tree = first; tree < last; ++tree) {
      auto const output = forest.trees[tree].output;
      float value = leaves[tree - first];
      if (output == Tree::kAllOutputs) value = LeafVector(forest, value)[k];
      value *= Weight(tree);
      if (output == k || output == Tree::kAllOutputs) margin += value;
    }
    return margin;
  }

  /// Adds trees [first, last) in order, `kWalks` at a time. The trees left over are taken half as
  /// many at a time, and so on down to one.
  template <int kWalks, Splits kSplits, std::uint32_t kStride = 1, typename Row>
  SHARDWOOD_HD void Add(std::uint32_t first, std::uint32_t last, Row const& row,
                        float* margins) const {
    for (; first + kWalks <= last; first += kWalks) {
      auto const leaves = FindLeafValues<kWalks, kSplits>(forest, first, row);
      for (int walk = 0; walk < kWalks; ++walk)
        AddLeaf<kStride>(first + walk, leaves[walk], margins);
    }
    if constexpr (kWalks > 1) Add<kWalks / 2, kSplits, kStride>(first, last, row, margins);
  }
};

/// The most that holds of these trees and of these dense rows in host memory.
Splits SplitsOf(LinkedView const& trees, RawView const& rows);

/// Calls `work` with `SplitsOf` as a `SplitsConstant`.
template <typename Work>
auto DispatchSplits(LinkedView const& trees, RawView const& rows, Work const& work) {
  auto const splits = SplitsOf(trees, rows);
  if (splits == Splits::kAny) return work(SplitsConstant<Splits::kAny>{});
  if (splits == Splits::kNumeric) return work(SplitsConstant<Splits::kNumeric>{});
  return work(SplitsConstant<Splits::kNumericAndPresent>{});
}

/// Adds the trees to `margins`, which is [row][output]. Chooses the kernel that suits the device
/// and the input.
void AddLinked(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins);

/// From so many rows on, one thread for each keeps a GPU busy enough.
constexpr std::size_t kManyGpuRows = 4096;

/// One of the kernels of `AddLinked`, for rows that are too few to fill a GPU. It has one thread
/// for each pair of a row and a tree, and adds up their leaves in a second launch.
void AddLinkedByTree(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins);

/// Writes XGBoost's node id of each leaf that a row reaches to `out`, which is [row][tree].
void FindLeafIds(Stream& stream, LinkedView const& trees, RawView const& rows, float* out);

namespace gpu {
/// One of the kernels of `AddLinked`, for rows that pass `IsDenseWithAllFeatures`. It keeps them in
/// shared memory. Returns false, and does nothing, if they do not fit there.
bool AddLinkedInTiles(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins);
}  // namespace gpu

}  // namespace shardwood::predict

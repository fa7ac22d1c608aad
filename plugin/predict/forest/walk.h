// Walks: how a row finds its way from the root of a tree to a leaf, in the linked format. The CPU
// and the GPU share these functions.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "runtime/math.h"

namespace shardwood::predict {

/// All bits set if `condition` holds, and none otherwise.
SHARDWOOD_HD inline std::uint32_t MaskOf(bool condition) { return 0U - condition; }

/// `mask ? a : b` for a mask from `MaskOf`, written with bit operations so that no compiler turns
/// it into a branch.
template <typename T>
SHARDWOOD_HD T Select(std::uint32_t mask, T a, T b) {
  auto const bits = std::bit_cast<std::uint32_t>(b);
  return std::bit_cast<T>(bits ^ ((std::bit_cast<std::uint32_t>(a) ^ bits) & mask));
}

/// Whether the category `value` is in `set`, which is a length in words followed by that many words
/// of bits, the top bit first. Negative codes, and codes beyond the last word, are not in it.
SHARDWOOD_HD inline bool IsInSet(std::uint32_t const* set, float value) {
  constexpr float kCodes = 1 << 24;  // XGBoost's limit: floats skip integers above it.
  if (!(value >= 0 && value < kCodes)) return false;
  auto const code = static_cast<std::uint32_t>(value);
  return code / 32 < set[0] && (set[1 + code / 32] << code % 32) >> 31 != 0;
}

/// What the caller guarantees about the trees and the rows. Each guarantee saves work in every
/// step.
enum class Splits : std::uint8_t {
  kAny,
  kNumeric,            ///< No split is categorical.
  kNumericAndPresent,  ///< No split is categorical, and no value is missing.
};

template <Splits kSplits>
using SplitsConstant = std::integral_constant<Splits, kSplits>;

/// 1 if `value` goes to the right child of the split `node`, and 0 if it goes to the left. `node`
/// may also be a leaf: the result then means nothing, but no memory is read out of bounds.
template <Splits kSplits = Splits::kAny>
SHARDWOOD_HD std::uint32_t GoesRight(ForestView const& forest, Node const& node, float value) {
  if (kSplits == Splits::kNumericAndPresent) return !(value < node.value);
  std::uint32_t const missing_right = IsNan(value) & node.extra & Node::kMissingRight;
  if (kSplits == Splits::kAny && node.IsCategorical()) {
    return missing_right | IsInSet(forest.categories + (node.extra >> Node::kFlagBits), value);
  }
  return missing_right | (value >= node.value);
}

/// Reads the values of a row of any `RawView`, dense or sparse.
struct AnyRow {
  RawView const& rows;
  std::size_t row;

  SHARDWOOD_HD float operator()(std::uint32_t feature) const { return rows.At(row, feature); }
};

/// Whether `rows` may be read as `DenseRow`s. The model needs at least one feature, because
/// `FindLeafValues` reads feature 0 at a leaf.
inline bool IsDenseWithAllFeatures(RawView const& rows, ForestView const& forest) {
  return rows.dense != nullptr && rows.n_columns >= forest.n_features && forest.n_features > 0;
}

/// Reads a row that has a cell for each of the model's features, without any check. The cells are
/// `kStride` floats apart.
template <std::uint32_t kStride = 1>
struct DenseRow {
  float const* values;

  SHARDWOOD_HD float operator()(std::uint32_t feature) const { return values[feature * kStride]; }
};

template <typename Row>
SHARDWOOD_HD Node FindLeaf(ForestView const& forest, std::uint32_t tree, Row const& row) {
  auto node = forest.nodes[forest.trees[tree].root];
  while (!node.IsLeaf())
    node = forest.nodes[node.left + GoesRight(forest, node, row(node.feature))];
  return node;
}

/// The values of the leaves that `row` reaches in the `kWalks` trees from `first` on.
///
/// The walks are interleaved, one step of each in turn, so that their loads overlap. A walk that
/// has reached its leaf stays there until all have. This keeps the loop free of branches.
template <int kWalks, Splits kSplits, typename Row>
SHARDWOOD_HD std::array<float, kWalks> FindLeafValues(ForestView const& forest, std::uint32_t first,
                                                      Row const& row) {
  std::array<float, kWalks> values;
  std::array<std::uint32_t, kWalks> at;
  for (int walk = 0; walk < kWalks; ++walk) at[walk] = forest.trees[first + walk].root;
  for (std::uint32_t unfinished = 1; unfinished != 0;) {
    unfinished = 0;
    for (int walk = 0; walk < kWalks; ++walk) {
#ifdef __CUDA_ARCH__
      Node const node = forest.nodes[at[walk]];  // The copy is one 16-byte load.
#else
      Node const& node = forest.nodes[at[walk]];
#endif
      auto const next = node.left + GoesRight<kSplits>(forest, node, row(node.feature));
      at[walk] = Select(MaskOf(node.IsLeaf()), at[walk], next);
      unfinished |= node.left;  // Stays 0 only if every walk is at a leaf.
    }
  }
  for (int walk = 0; walk < kWalks; ++walk) values[walk] = forest.nodes[at[walk]].value;
  return values;
}

/// The values of a vector leaf, given its `Node::value`.
SHARDWOOD_HD inline float const* LeafVector(ForestView const& forest, float leaf_value) {
  return forest.leaf_vectors +
         std::size_t{std::bit_cast<std::uint32_t>(leaf_value)} * forest.n_outputs;
}

}  // namespace shardwood::predict

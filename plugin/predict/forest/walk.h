// The way of a row through a tree of the linked layout, on both back ends.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "runtime/math.h"

namespace shardwood::predict {

SHARDWOOD_HD inline std::uint32_t MaskOf(bool condition) { return 0U - condition; }

/// `mask ? a : b`, in a form that no compiler turns into a branch.
template <typename T>
SHARDWOOD_HD T Pick(std::uint32_t mask, T a, T b) {
  auto const bits = std::bit_cast<std::uint32_t>(b);
  return std::bit_cast<T>(bits ^ ((std::bit_cast<std::uint32_t>(a) ^ bits) & mask));
}

/// Codes that the set does not reach, negative ones too, are outside it.
SHARDWOOD_HD inline bool IsInSet(std::uint32_t const* set, float value) {
  constexpr float kCodes = 1 << 24;
  if (!(value >= 0 && value < kCodes)) return false;
  auto const code = static_cast<std::uint32_t>(value);
  return code / 32 < set[0] && (set[1 + code / 32] << code % 32) >> 31 != 0;
}

/// What a caller knows that a walk will meet.
enum class Splits : std::uint8_t {
  kAny,
  kNumeric,
  kNumericAndPresent,  ///< And no value is missing.
};

/// 1 if `value` goes to the right child of the split `node`, and else 0.
template <Splits kSplits = Splits::kAny>
SHARDWOOD_HD std::uint32_t Side(ForestView const& forest, Node const& node, float value) {
  if (kSplits == Splits::kNumericAndPresent) return !(value < node.value);
  std::uint32_t const missing_right = IsNan(value) & node.extra & Node::kMissingRight;
  if (kSplits == Splits::kAny && (node.extra & Node::kCategorical) != 0 && !node.IsLeaf()) {
    return missing_right | IsInSet(forest.categories + (node.extra >> Node::kFlagBits), value);
  }
  return missing_right | (value >= node.value);
}

/// A row of any view.
struct AnyRow {
  RawView const& rows;
  std::size_t row;

  SHARDWOOD_HD float operator()(std::uint32_t feature) const { return rows.At(row, feature); }
};

/// Whether `rows` may be read as `FullRow`s. A leaf reads feature 0.
inline bool IsFull(RawView const& rows, ForestView const& forest) {
  return rows.offsets == nullptr && rows.n_columns >= forest.n_features && forest.n_features > 0;
}

/// A row that has a value, `kStride` apart, for each of the model's features.
template <std::uint32_t kStride = 1>
struct FullRow {
  float const* values;

  SHARDWOOD_HD float operator()(std::uint32_t feature) const { return values[feature * kStride]; }
};

template <typename Row>
SHARDWOOD_HD Node FindLeaf(ForestView const& forest, std::uint32_t tree, Row const& row) {
  auto node = forest.nodes[forest.trees[tree].root];
  while (!node.IsLeaf()) node = forest.nodes[node.left + Side(forest, node, row(node.feature))];
  return node;
}

/// The leaf values of `kWays` trees from `first` on. The walks take turns, so that none has to wait
/// for its next node.
template <int kWays, Splits kSplits, typename Row>
SHARDWOOD_HD std::array<float, kWays> FindLeafValues(ForestView const& forest, std::uint32_t first,
                                                     Row const& row) {
  std::array<float, kWays> values;
  std::array<std::uint32_t, kWays> places;
  for (int way = 0; way < kWays; ++way) places[way] = forest.trees[first + way].root;
  for (std::uint32_t unfinished = 1; unfinished != 0;) {
    unfinished = 0;
    for (int way = 0; way < kWays; ++way) {
#ifdef __CUDA_ARCH__
      Node const node = forest.nodes[places[way]];  // One wide load.
#else
      Node const& node = forest.nodes[places[way]];
#endif
      auto const next = node.left + Side<kSplits>(forest, node, row(node.feature));
      places[way] = Pick(MaskOf(node.IsLeaf()), places[way], next);
      unfinished |= node.left;
    }
  }
  for (int way = 0; way < kWays; ++way) values[way] = forest.nodes[places[way]].value;
  return values;
}

/// The values of a leaf of a tree with `Tree::kAllOutputs`.
SHARDWOOD_HD inline float const* LeafVector(ForestView const& forest, float leaf_value) {
  return forest.leaf_vectors +
         std::size_t{std::bit_cast<std::uint32_t>(leaf_value)} * forest.n_outputs;
}

}  // namespace shardwood::predict

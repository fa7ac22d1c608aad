// The way of a row through a tree of the linked layout, on both back ends.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "data/raw.h"
#include "predict/forest.h"
#include "runtime/math.h"

namespace shardwood::predict {

/// Codes that the set does not reach, negative ones too, are outside it.
SHARDWOOD_HD inline bool IsInSet(std::uint32_t const* set, float value) {
  constexpr float kCodes = 1 << 24;
  if (!(value >= 0 && value < kCodes)) return false;
  auto const code = static_cast<std::uint32_t>(value);
  return code / 32 < set[0] && (set[1 + code / 32] << code % 32) >> 31 != 0;
}

/// 1 if `value` goes to the right child of the split `node`, and else 0. With `kNumeric`, the
/// caller knows that the split is not categorical.
template <bool kNumeric = false>
SHARDWOOD_HD std::uint32_t Side(ForestView const& forest, Node const& node, float value) {
  std::uint32_t const missing_right = IsNan(value) & node.extra & Node::kMissingRight;
  if (!kNumeric && (node.extra & Node::kCategorical) != 0 && !node.IsLeaf()) {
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

/// The values of a leaf of a tree with `Tree::kAllOutputs`.
SHARDWOOD_HD inline float const* LeafVector(ForestView const& forest, float leaf_value) {
  return forest.leaf_vectors +
         std::size_t{std::bit_cast<std::uint32_t>(leaf_value)} * forest.n_outputs;
}

}  // namespace shardwood::predict

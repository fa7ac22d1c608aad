// The linked layout, which holds any forest. The other layouts are made from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/portable.h"

namespace shardwood::predict {

/// A node as a model file describes it. Nothing in it is trusted.
struct SourceNode {
  std::int32_t left = -1;  ///< -1 in a leaf.
  std::int32_t right = -1;
  std::uint32_t feature = 0;
  float threshold = 0;
  bool missing_left = false;
  bool categorical = false;
  std::span<std::uint32_t const> categories;  ///< Those that go right. Code 0 is the top bit.
  std::span<float const> values;              ///< A leaf's: one, or one for each output.
  float cover = 0;
};

struct alignas(16) Node {
  static constexpr std::uint32_t kMissingRight = 1;
  static constexpr std::uint32_t kCategorical = 2;
  static constexpr int kFlagBits = 2;

  /// A split's threshold or a leaf's value. In a vector leaf, the bits of its number.
  float value;
  std::uint32_t feature;  ///< 0 in a leaf.
  std::uint32_t left;     ///< 0 in a leaf. The right child follows the left.
  /// A split's flags, below the place of its category set. A leaf's id in the source.
  std::uint32_t extra;

  [[nodiscard]] SHARDWOOD_HD bool IsLeaf() const { return left == 0; }
};

struct Tree {
  static constexpr std::uint32_t kAllOutputs = UINT32_MAX;

  std::uint32_t root;
  std::uint32_t output;  ///< `kAllOutputs` if the leaves are vectors.
};

/// A forest in one device's memory.
struct ForestView {
  Tree const* trees;
  Node const* nodes;
  std::uint32_t const* categories;  ///< Each set is its length in words, and then the words.
  float const* leaf_vectors;        ///< [leaf][output]
  std::uint32_t n_features;
  std::uint32_t n_outputs;
};

/// Trees [begin, end), each scaled by a weight.
struct TreeRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::vector<float> weights;  ///< One for each tree of the range, or none.

  [[nodiscard]] std::uint32_t Size() const { return end - begin; }
  [[nodiscard]] float Weight(std::uint32_t tree) const {
    return weights.empty() ? 1.0F : weights[tree - begin];
  }
  bool operator==(TreeRange const&) const = default;
};

struct TreeShape {
  std::uint32_t n_nodes = 0;
  std::uint32_t depth = 0;
  bool has_categories = false;
};

/// Only grows. A tree's nodes are consecutive, and children come after their parent.
struct Forest {
  Forest(std::uint32_t features, std::uint32_t outputs)
      : n_features{features}, n_outputs{outputs} {}

  /// Throws, and changes nothing, unless `source` is a tree that fits this forest. Its root is
  /// node 0, and nodes that the root does not reach are ignored.
  void Append(std::span<SourceNode const> source, std::uint32_t output);

  [[nodiscard]] std::span<Node const> NodesOf(std::uint32_t tree) const {
    return {&nodes[trees[tree].root], shapes[tree].n_nodes};
  }

  std::uint32_t n_features;
  std::uint32_t n_outputs;
  std::vector<Tree> trees;
  std::vector<TreeShape> shapes;  ///< One a tree.
  std::vector<Node> nodes;
  std::vector<float> covers;  ///< One a node.
  std::vector<std::uint32_t> categories;
  std::vector<float> leaf_vectors;
};

}  // namespace shardwood::predict

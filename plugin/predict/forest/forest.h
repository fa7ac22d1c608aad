// A model's trees in the linked format, in which each split holds the index of its children. This
// format holds any forest. The padded format (padded.h), the compact format (compact.h) and the
// SHAP plan are made from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/portable.h"

namespace shardwood::predict {

/// A node as XGBoost's model describes it. It may come from a damaged file, so `Forest::Append`
/// checks it.
struct SourceNode {
  std::int32_t left = -1;  ///< -1 in a leaf.
  std::int32_t right = -1;
  std::uint32_t feature = 0;
  float threshold = 0;
  bool missing_left = false;
  bool categorical = false;
  /// A bit set of the categories that go right. Category 0 is the top bit of the first word.
  std::span<std::uint32_t const> categories;
  /// The value of a leaf, or one value for each output if the tree has vector leaves.
  std::span<float const> values;
  float cover = 0;  ///< XGBoost's sum_hessian. Only SHAP values use it.
};

/// A node of the linked format. A GPU reads it with one 16-byte load.
struct alignas(16) Node {
  static constexpr std::uint32_t kMissingRight = 1;
  static constexpr std::uint32_t kCategorical = 2;
  static constexpr int kFlagBits = 2;

  /// A split's threshold or a leaf's value. A vector leaf stores here, as the bits of an integer,
  /// its index in `leaf_vectors`.
  float value;
  std::uint32_t feature;  ///< 0 in a leaf.
  std::uint32_t left;     ///< Index of the left child, or 0 in a leaf. The right is `left + 1`.
  /// In a split, the lowest `kFlagBits` bits are the flags above, and the rest is the offset of its
  /// category set in `categories`. In a leaf, this is the node id that XGBoost gave it.
  std::uint32_t extra;

  [[nodiscard]] SHARDWOOD_HD bool IsLeaf() const { return left == 0; }
  /// In a leaf, `extra` is a node id, whose low bits may look like flags.
  [[nodiscard]] SHARDWOOD_HD bool IsCategorical() const {
    return (extra & kCategorical) != 0 && !IsLeaf();
  }
};

struct Tree {
  static constexpr std::uint32_t kAllOutputs = UINT32_MAX;

  std::uint32_t root;    ///< Index in `nodes`.
  std::uint32_t output;  ///< The class or target that it adds to. `kAllOutputs` for vector leaves.
};

/// Pointers to the arrays of a `Forest` in one device's memory.
struct ForestView {
  Tree const* trees;
  Node const* nodes;
  std::uint32_t const* categories;  ///< Each set is its length in words, and then the words.
  float const* leaf_vectors;        ///< [leaf][output]
  std::uint32_t n_features;
  std::uint32_t n_outputs;
};

/// Trees [begin, end) of a forest. The weights are those of dropout (DART), and scale the leaves.
struct TreeRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::vector<float> weights;  ///< One for each tree of the range. Empty: all are 1.

  [[nodiscard]] std::uint32_t Size() const { return end - begin; }
  [[nodiscard]] float Weight(std::uint32_t tree) const {
    return weights.empty() ? 1.0F : weights[tree - begin];
  }
  bool operator==(TreeRange const&) const = default;
};

/// What is needed to choose a format and a kernel for a tree without reading its nodes.
struct TreeShape {
  std::uint32_t n_nodes = 0;
  std::uint32_t depth = 0;
  bool has_categories = false;
};

/// The trees in host memory. Trees are only ever appended. Each tree's nodes are consecutive, and
/// children come after their parent.
struct Forest {
  Forest(std::uint32_t features, std::uint32_t outputs)
      : n_features{features}, n_outputs{outputs} {}

  /// Adds a tree whose root is `source[0]`. Nodes that the root does not reach are ignored. Throws,
  /// and changes nothing, if the nodes are not a tree or do not fit this forest's features and
  /// outputs.
  void Append(std::span<SourceNode const> source, std::uint32_t output);

  [[nodiscard]] std::span<Node const> NodesOf(std::uint32_t tree) const {
    return {&nodes[trees[tree].root], shapes[tree].n_nodes};
  }

  std::uint32_t n_features;
  std::uint32_t n_outputs;
  std::vector<Tree> trees;
  std::vector<TreeShape> shapes;  ///< One for each tree.
  std::vector<Node> nodes;
  std::vector<float> covers;  ///< One for each node.
  std::vector<std::uint32_t> categories;
  std::vector<float> leaf_vectors;
};

}  // namespace shardwood::predict

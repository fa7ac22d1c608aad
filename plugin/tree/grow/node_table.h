// The nodes of a growing tree, in the form that the devices keep and the host downloads.
//
// A tree grows in steps, and each step carries out a batch of splits. Splits are numbered as they
// are made, and split s makes the nodes 2s and 2s + 1. So `node ^ 1` is a node's sibling, and left
// children are even. Split 0 stands for making the root, which is node 1. Node 0 is unused.
//
// These are not XGBoost's node ids. `AssembleTree` renumbers the nodes at the end.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/random.h"
#include "tree/split/gain.h"

namespace shardwood {

constexpr std::uint32_t kRoot = 1;
/// Limited because kernels keep a counter for each node of a step in shared memory.
constexpr std::uint32_t kMaxSplitsPerStep = 1024;
/// Limited because a `PartitionRule` has 28 bits for a node.
constexpr std::uint32_t kMaxSplits = 1 << 27;

/// Splits with consecutive numbers. The nodes that they make are consecutive too.
struct SplitBatch {
  std::uint32_t first;
  std::uint32_t count;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t FirstNode() const { return 2 * first; }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Nodes() const { return 2 * count; }
  [[nodiscard]] SHARDWOOD_HD bool IsRoot() const { return first == 0; }

  bool operator==(SplitBatch const&) const = default;
};

/// How a node gets its histogram. From `kBuilt` on it has one, and is searched for a split.
enum class NodeRole : std::uint8_t {
  kUnused,   ///< No node: its number was set aside for a split that was not worth making.
  kLeaf,     ///< At the depth limit, so it needs no histogram.
  kBuilt,    ///< Its rows are listed, and its histogram is built from them.
  kDerived,  ///< Its histogram is its parent's minus its sibling's, in the parent's slot.
};

struct alignas(16) Node {
  RandomKey key;  ///< Depends only on the path from the root, not on the order of the splits.
  double score;   ///< Its `Score` as a leaf, summed over the targets.
  std::int64_t best_gain_key;  ///< The `GainKey` of the best candidate so far, or 0.
  SplitCandidate best;         ///< Set once all features have been searched.
  std::uint32_t bin;           ///< If `best` is numeric, the bins below this one go left.
  std::uint32_t parent;
  std::uint32_t left;  ///< Its left child, or 0 until it is split.
  std::uint32_t slot;  ///< Where its histogram is stored.
  std::int32_t depth;
  NodeRole role;
  bool default_left;
  bool wide;    ///< Root only: whether some target uses the wide fixed point.
  bool finite;  ///< Root only: whether all gradients are finite.
};

/// What a node has for each target.
struct NodeTarget {
  GradientSum sum;
  GradientSum left;  ///< The part of `sum` that `best` sends left.
  double cover;      ///< The sum of the hessians.
  WeightBounds bounds;
  float weight;  ///< What its parent's split gave it, within the parent's bounds.
  /// Its best weight within its own `bounds`. XGBoost stores this for an inner node.
  float own_weight;

  /// What it adds to the margins, as a leaf.
  [[nodiscard]] SHARDWOOD_HD float Value(float learning_rate) const {
    return weight * learning_rate;
  }
};

/// An array of records, one for each node. A record is a `Node`, its `NodeTarget`s, a bit for each
/// category that its split sends right, and a bit for each interaction set that has every feature
/// on its path. They lie together so that one copy downloads everything about a step's nodes. For
/// the same reason, the records of trees that grow together are laid out [node][tree].
struct NodeTable {
  std::byte* data;
  std::uint32_t n_targets;
  std::uint32_t category_words;
  std::uint32_t interaction_words;
  std::size_t pitch;  ///< Bytes from one node to the next.

  [[nodiscard]] SHARDWOOD_HD std::size_t RecordBytes() const {
    return sizeof(Node) + n_targets * sizeof(NodeTarget) +
           RoundUp((category_words + interaction_words) * sizeof(std::uint32_t), alignof(Node));
  }
  /// How many trees have their records here.
  [[nodiscard]] std::uint32_t Trees() const { return pitch / RecordBytes(); }
  /// The table of the tree that comes `tree` places after this one.
  [[nodiscard]] SHARDWOOD_HD NodeTable OfTree(std::uint32_t tree) const {
    return {data + tree * RecordBytes(), n_targets, category_words, interaction_words, pitch};
  }
  [[nodiscard]] SHARDWOOD_HD Node& operator[](std::uint32_t node) const {
    return *reinterpret_cast<Node*>(data + node * pitch);
  }
  [[nodiscard]] SHARDWOOD_HD NodeTarget* Targets(std::uint32_t node) const {
    return reinterpret_cast<NodeTarget*>(&(*this)[node] + 1);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t* Categories(std::uint32_t node) const {
    return reinterpret_cast<std::uint32_t*>(Targets(node) + n_targets);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t* InteractionSets(std::uint32_t node) const {
    return Categories(node) + category_words;
  }

  bool operator==(NodeTable const&) const = default;
};

/// Whether the search of `node` has found a split that is worth making.
SHARDWOOD_HD inline bool IsSplittable(NodeTable const& nodes, std::uint32_t node,
                                      SplitParams const& params) {
  auto const& record = nodes[node];
  return record.role >= NodeRole::kBuilt &&
         IsAccepted(params, record.best.gain, record.score, nodes.n_targets);
}

/// A category's bit within its word. As in XGBoost, category 0 has the highest bit.
SHARDWOOD_HD inline std::uint32_t CategoryBit(std::uint32_t category) {
  return 0x80000000U >> category % 32;
}

}  // namespace shardwood

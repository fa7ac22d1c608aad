// The compact format: for many rows, and trees too deep or too lopsided to be padded.
//
// A node takes 8 bytes, half as many as in the linked format. Siblings are neighbours. A tree
// begins with its hot nodes, which most rows pass, in the order of their covers. So however little
// of a tree fits in a cache or in a GPU's shared memory, its first nodes are the best choice. The
// other nodes follow in depth-first order.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "predict/forest/linked.h"
#include "predict/forest/replicas.h"
#include "predict/forest/walk.h"

namespace shardwood::predict {

/// A tree's first node is unused. Each pair of siblings thus starts at a multiple of 16 bytes.
constexpr std::uint32_t kCompactRoot = 1;
/// So many of a tree's nodes are in the order of their covers.
constexpr std::uint32_t kHotNodes = 8192;

struct alignas(8) CompactNode {
  static constexpr int kFeatureBits = 9;
  static constexpr int kLeftShift = Node::kFlagBits + kFeatureBits;
  /// A leaf has this in place of a child. It is above every index, so one comparison tells whether
  /// a node has children among a tree's first nodes.
  static constexpr std::uint32_t kNoChild = UINT32_MAX >> kLeftShift;
  static constexpr std::uint32_t kLeafFields = kNoChild << kLeftShift;

  /// As `Node::value`. A categorical split stores here, as the bits of an integer, the offset of
  /// its set.
  float value;
  /// From the lowest bit: the flags of `Node`, the feature, and the left child's index in the tree.
  /// A leaf has no flags, and feature 0.
  std::uint32_t fields;

  /// Whether this is a split whose children have indices below `end`. An `end` within the tree
  /// must be even, so that it does not part two siblings.
  [[nodiscard]] SHARDWOOD_HD bool HasChildrenBelow(std::uint32_t end) const {
    return fields < end << kLeftShift;
  }
  [[nodiscard]] SHARDWOOD_HD bool IsSplit() const { return fields < kLeafFields; }

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Feature() const {
    return fields >> Node::kFlagBits & ((1 << kFeatureBits) - 1);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Left() const { return fields >> kLeftShift; }

  /// The index of the child that `row` goes to. For a leaf it means nothing.
  template <Splits kSplits, typename Row>
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Child(ForestView const& forest, Row const& row) const {
    constexpr std::uint32_t kFlagMask = (1 << Node::kFlagBits) - 1;
    Node const split{value, Feature(), Left(),
                     (fields & kFlagMask) | std::bit_cast<std::uint32_t>(value) << Node::kFlagBits};
    return split.left + GoesRight<kSplits>(forest, split, row(split.feature));
  }
};

/// Where a tree's nodes are. Both numbers are even.
struct alignas(8) CompactTree {
  std::uint32_t first;
  std::uint32_t size;
};

/// Pointers to the arrays of a `CompactForest` in one device's memory. Category sets, leaf vectors,
/// outputs and weights are read from the linked format.
struct CompactView {
  CompactTree const* trees;
  CompactNode const* nodes;
  std::uint32_t largest;  ///< The size of the largest tree.
};

/// A forest's trees in the compact format. Like the forest, it only grows.
class CompactForest {
 public:
  /// Whether this format can hold the trees of `range`.
  static bool Holds(Forest const& forest, TreeRange const& range);

  /// Adds the trees that `forest` has gained. One that this format cannot hold gets no nodes.
  void Extend(Forest const& forest);
  /// `stream` must be current.
  [[nodiscard]] CompactView On(Stream& stream) const {
    return {trees_.On(stream), nodes_.On(stream), largest_};
  }

 private:
  ReplicatedVector<CompactTree> trees_;
  ReplicatedVector<CompactNode> nodes_;
  std::uint32_t largest_ = 0;
};

/// Queues adding `trees`, which `compact` must hold, to `margins`, which is [row][output]. `stream`
/// must be current. Returns false, and does nothing, for rows that are sparse, too few or too wide.
bool AddCompact(Stream& stream, LinkedView const& trees, CompactView const& compact,
                RawView const& rows, float* margins);

namespace cpu {
bool AddCompact(LinkedView const& trees, CompactView const& compact, RawView const& rows,
                float* margins);
}  // namespace cpu

namespace gpu {
bool AddCompact(Stream& stream, LinkedView const& trees, CompactView const& compact,
                RawView const& rows, float* margins);
}  // namespace gpu

}  // namespace shardwood::predict

// The compact format: for many rows, and trees too deep or too lopsided to be padded.
//
// A node takes 8 bytes, half as many as in the linked format. Siblings are neighbours. A tree
// begins with its hot nodes, which most rows pass, in the order of their covers. They thus share
// few cache lines, however lopsided the tree is. The other nodes follow in depth-first order.
#pragma once

#include <algorithm>
#include <array>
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
  /// A leaf has this in place of a child.
  static constexpr std::uint32_t kNoChild = UINT32_MAX >> kLeftShift;
  static constexpr std::uint32_t kLeafFields = kNoChild << kLeftShift;

  /// As `Node::value`. A categorical split stores here, as the bits of an integer, the offset of
  /// its set.
  float value;
  /// From the lowest bit: the flags of `Node`, the feature, and the left child's index in the tree.
  /// A leaf has no flags, and feature 0.
  std::uint32_t fields;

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

/// Where a tree's nodes are.
struct alignas(8) CompactTree {
  std::uint32_t first;
  std::uint32_t size;
};

/// Pointers to the arrays of a `CompactForest` in one device's memory. Category sets, leaf vectors,
/// outputs and weights are read from the linked format.
struct CompactView {
  CompactTree const* trees;
  CompactNode const* nodes;

  /// The values of the leaves that `row` reaches in the `kWalks` trees from `first` on. The walks
  /// are interleaved, so that their loads overlap. Those for trees from `last` on repeat the one
  /// before it.
  template <int kWalks, Splits kSplits, typename Row>
  [[nodiscard]] SHARDWOOD_HD std::array<float, kWalks> FindLeafValues(ForestView const& forest,
                                                                      std::uint32_t first,
                                                                      std::uint32_t last,
                                                                      Row const& row) const {
    std::array<CompactNode const*, kWalks> starts;
    std::array<CompactNode, kWalks> at;
    for (int walk = 0; walk < kWalks; ++walk) {
      starts[walk] = nodes + trees[std::min(first + walk, last - 1)].first;
      at[walk] = starts[walk][kCompactRoot];
    }
    auto const any_is_split = [&] {
      bool found = false;
      for (auto const& node : at) found |= node.IsSplit();
      return found;
    };
    while (any_is_split()) {
      std::array<std::uint32_t, kWalks> children;
      for (int walk = 0; walk < kWalks; ++walk)
        children[walk] = at[walk].template Child<kSplits>(forest, row);
      for (int walk = 0; walk < kWalks; ++walk) {
        if (at[walk].IsSplit()) at[walk] = starts[walk][children[walk]];
      }
    }
    std::array<float, kWalks> values;
    for (int walk = 0; walk < kWalks; ++walk) values[walk] = at[walk].value;
    return values;
  }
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
    return {trees_.On(stream), nodes_.On(stream)};
  }

 private:
  ReplicatedVector<CompactTree> trees_;
  ReplicatedVector<CompactNode> nodes_;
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

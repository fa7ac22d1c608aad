// The CPU's loop for trees in the compact format.
//
// A block of rows passes through one tree before the next, so the tree stays in the first cache.
// The rows of a tile go down together, one step of each in turn, so that their loads overlap.
#include <algorithm>
#include <array>
#include <vector>

#include "predict/forest/compact.h"
#include "runtime/threads.h"

namespace shardwood::predict::cpu {
namespace {

/// The rows of a tile. More would not fit in the registers.
constexpr std::size_t kWalks = 8;

/// Returns the rows as [tile][feature][row]. A value's address then needs no multiplication by the
/// rows' width. The last tile is filled up with its last row.
std::vector<float> ToTiles(RawView const& rows, std::size_t n_features) {
  auto const n_rows = RoundUp(rows.n_rows, kWalks);
  std::vector<float> tiles(n_rows * n_features);
  for (std::size_t row = 0; row < n_rows; ++row) {
    auto const* const from = rows.dense + std::min(row, rows.n_rows - 1) * rows.n_columns;
    auto* const to = &tiles[(row - row % kWalks) * n_features + row % kWalks];
    for (std::size_t feature = 0; feature < n_features; ++feature) {
      to[feature * kWalks] = from[feature];
    }
  }
  return tiles;
}

/// Where a row goes from `node`, whose index is `here`: to a child, or nowhere from a leaf.
/// `values` is the row's first cell in its tile.
template <Splits kSplits>
[[gnu::always_inline]] inline std::size_t Step(ForestView const& forest, CompactNode const& node,
                                               std::size_t here, float const* values) {
#ifdef __x86_64__
  // Compilers need half as many instructions again, and at times a branch that no CPU can predict.
  std::size_t child = node.Left();
  if constexpr (kSplits == Splits::kNumericAndPresent) {
    // Adds 1 unless the value is less than the threshold.
    float const value = values[node.Feature() * kWalks];
    asm("comiss %2, %1\n\tsbbl $-1, %k0" : "+r"(child) : "x"(value), "m"(node.value) : "cc");
  } else {
    child = node.Child<kSplits>(forest, DenseRow<kWalks>{values});
  }
  asm("cmpl %3, %2\n\tcmovb %1, %0"
      : "+r"(here)
      : "r"(child), "r"(node.fields), "i"(CompactNode::kLeafFields)
      : "cc");
  return here;
#else
  return Select<std::uint32_t>(MaskOf(node.IsSplit()),
                               node.Child<kSplits>(forest, DenseRow<kWalks>{values}), here);
#endif
}

/// The values of the leaves that the rows of `tile` reach. A row that has reached its leaf stays
/// there until all have. Inlined, it would have to share its registers.
template <Splits kSplits>
[[gnu::noinline]] std::array<float, kWalks> FindLeaves(ForestView const& forest,
                                                       CompactNode const* nodes,
                                                       float const* tile) {
  std::size_t at[kWalks];
  for (auto& index : at) index = kCompactRoot;
  // `common` keeps the bits that all nodes of a step have. It looks like a leaf only if all are.
  for (CompactNode common{}; common.IsSplit();) {
    common.fields = UINT32_MAX;
#pragma GCC unroll 8
    for (std::size_t walk = 0; walk < kWalks; ++walk) {
      auto const& node = nodes[at[walk]];
      at[walk] = Step<kSplits>(forest, node, at[walk], tile + walk);
      common.fields &= node.fields;
      asm("" : "+r"(common.fields));  // Otherwise all eight are kept until the end of the step.
    }
  }
  std::array<float, kWalks> values;
  for (std::size_t walk = 0; walk < kWalks; ++walk) values[walk] = nodes[at[walk]].value;
  return values;
}

template <Splits kSplits>
void AddToBlock(LinkedView const trees, CompactView const compact, RawView const rows,
                float* margins) {
  constexpr std::uint32_t kNodesPerLine = 64 / sizeof(CompactNode);
  auto const& forest = trees.forest;
  auto const tiles = ToTiles(rows, forest.n_features);
  std::vector<float> leaves(RoundUp(rows.n_rows, kWalks));
  for (auto tree = trees.begin; tree < trees.end; ++tree) {
    auto const [first, size] = compact.trees[tree];
    auto const* const nodes = compact.nodes + first;
    // Fetching the hot nodes in order is quicker than waiting for each on some row's way.
    auto const n_wanted = std::min<std::size_t>({size, kHotNodes, rows.n_rows * kNodesPerLine});
    for (std::size_t i = 0; i < n_wanted; i += kNodesPerLine) __builtin_prefetch(nodes + i);
    for (std::size_t row = 0; row < rows.n_rows; row += kWalks) {
      std::ranges::copy(FindLeaves<kSplits>(forest, nodes, &tiles[row * forest.n_features]),
                        &leaves[row]);
    }
    for (std::size_t row = 0; row < rows.n_rows; ++row) {
      trees.AddLeaf(tree, leaves[row], margins + row * forest.n_outputs);
    }
  }
}

}  // namespace

bool AddCompact(LinkedView const& trees, CompactView const& compact, RawView const& rows,
                float* margins) {
  constexpr std::size_t kBlockRows = 2048;
  if (rows.n_rows < kWalks) return false;
  ParallelRanges(rows.n_rows, kBlockRows, [&](std::size_t begin, std::size_t end) {
    RawView const block{end - begin, rows.n_columns, rows.dense + begin * rows.n_columns};
    auto* const add = DispatchSplits(
        trees, block, [](auto splits) { return &AddToBlock<decltype(splits)::value>; });
    add(trees, compact, block, margins + begin * trees.forest.n_outputs);
  });
  return true;
}

}  // namespace shardwood::predict::cpu

// The CPU's loop for trees in the compact format.
//
// A block of rows goes down one tree together, a level at a time. The steps of a level do not
// depend on each other, so they overlap. Rows that have reached a leaf drop out of the list, so no
// row waits for a deeper one.
#include <array>

#include "predict/forest/compact.h"
#include "runtime/threads.h"

namespace shardwood::predict::cpu {
namespace {

constexpr std::uint32_t kBlockRows = 256;

template <Splits kSplits>
void AddToBlock(LinkedView const trees, CompactView const compact, RawView const rows,
                float* margins) {
  struct Walk {
    std::uint32_t row;
    std::uint32_t at;
  };
  std::array<Walk, kBlockRows> walks;
  std::array<float, kBlockRows> leaves;
  for (auto tree = trees.begin; tree < trees.end; ++tree) {
    auto const* const nodes = compact.nodes + compact.trees[tree].first;
    for (std::uint32_t row = 0; row < rows.n_rows; ++row) walks[row] = {row, kCompactRoot};
    for (auto n_walks = rows.n_rows; n_walks > 0;) {
      std::size_t n_kept = 0;
      for (std::size_t i = 0; i < n_walks; ++i) {
        auto const [row, at] = walks[i];
        CompactNode const node = nodes[at];
        leaves[row] = node.value;
        walks[n_kept] = {
            row, node.Child<kSplits>(trees.forest, DenseRow{rows.dense + row * rows.n_columns})};
        n_kept += node.IsSplit();
      }
      n_walks = n_kept;
    }
    for (std::size_t row = 0; row < rows.n_rows; ++row) {
      trees.AddLeaf(tree, leaves[row], margins + row * trees.forest.n_outputs);
    }
  }
}

}  // namespace

bool AddCompact(LinkedView const& trees, CompactView const& compact, RawView const& rows,
                float* margins) {
  constexpr std::size_t kMinRows = 32;  // Fewer have too few steps to overlap.
  if (rows.n_rows < kMinRows) return false;
  ParallelRanges(rows.n_rows, kBlockRows, [&](std::size_t begin, std::size_t end) {
    RawView const block{end - begin, rows.n_columns, rows.dense + begin * rows.n_columns};
    auto* const add = DispatchSplits(trees, block, [](auto splits) {
      return &AddToBlock<decltype(splits)::value>;
    });
    add(trees, compact, block, margins + begin * trees.forest.n_outputs);
  });
  return true;
}

}  // namespace shardwood::predict::cpu

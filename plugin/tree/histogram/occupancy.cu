#include <algorithm>

#include "runtime/for_each.h"
#include "tree/histogram/occupancy.h"

namespace shardwood {
namespace {

/// Calls `visit(bin)` for each bin that is set in one word of a slot's bitmap.
template <typename Visit>
SHARDWOOD_HD void ForEachInWord(TreeView const& tree, std::uint32_t slot, std::uint32_t word,
                                Visit const& visit) {
  auto const begin = word * kBinsPerWord;
  auto const end = std::min(begin + kBinsPerWord, static_cast<std::uint32_t>(tree.SlotSize()));
  OccupiedBins bins{tree.OccupancyBitmap(slot), begin, end};
  for (auto bin = bins.Next(); bin != bins.kEnd; bin = bins.Next()) visit(bin);
}

struct ClearWord {
  TreeView tree;
  std::size_t first_word;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const at = first_word + item;
    if (tree.occupancy[at] == 0) return;
    auto const slot = static_cast<std::uint32_t>(at / tree.OccupancyWords());
    ForEachInWord(tree, slot, static_cast<std::uint32_t>(at - slot * tree.OccupancyWords()),
                  [&](std::uint32_t bin) { tree.Histogram(slot)[bin] = {0, 0}; });
    tree.occupancy[at] = 0;
  }
};

/// For one split, subtracts the bins of one bitmap word. A bin that becomes zero loses its bit.
struct SubtractWord {
  TreeView tree;
  SplitBatch batch;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const in_batch = static_cast<std::uint32_t>(item / tree.OccupancyWords());
    auto const word = static_cast<std::uint32_t>(item - in_batch * tree.OccupancyWords());
    auto derived = batch.FirstNode() + 2 * in_batch;
    if (tree.nodes[derived].role != NodeRole::kDerived) ++derived;
    if (tree.nodes[derived].role != NodeRole::kDerived) return;
    auto const built_slot = tree.nodes[derived ^ 1].slot;
    auto const slot = tree.nodes[derived].slot;
    if (tree.OccupancyBitmap(built_slot)[word] == 0) return;
    auto bits = tree.OccupancyBitmap(slot)[word];
    ForEachInWord(tree, built_slot, word, [&](std::uint32_t bin) {
      auto const rest = tree.Histogram(slot)[bin] - tree.Histogram(built_slot)[bin];
      tree.Histogram(slot)[bin] = rest;
      bits = rest == GradientSum{0, 0} ? bits & ~OccupancyBit(bin) : bits | OccupancyBit(bin);
    });
    tree.OccupancyBitmap(slot)[word] = bits;
  }
};

}  // namespace

void ClearOccupiedBins(Stream& stream, TreeView const& tree, std::size_t first, std::size_t count) {
  ForEach(stream, count * tree.OccupancyWords(), ClearWord{tree, first * tree.OccupancyWords()});
}

void SubtractOccupiedBins(Stream& stream, TreeView const& tree, SplitBatch batch) {
  ForEach(stream, batch.count * tree.OccupancyWords(), SubtractWord{tree, batch});
}

}  // namespace shardwood

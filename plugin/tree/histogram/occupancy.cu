#include <algorithm>

#include "runtime/for_each.h"
#include "tree/split/evaluator.h"
#include "tree/histogram/occupancy.h"
#include "tree/split/scan.h"

namespace shardwood {
namespace {

/// Calls `visit(bin)` for the marks in one word of a slot.
template <typename Visit>
SHARDWOOD_HD void ForEachInWord(TreeView const& tree, std::uint32_t slot, std::uint32_t word,
                                Visit const& visit) {
  auto const begin = word * kMarksPerWord;
  auto const end = std::min(begin + kMarksPerWord, static_cast<std::uint32_t>(tree.SlotSize()));
  MarkedBins bins{tree.Marks(slot), begin, end};
  for (auto bin = bins.Next(); bin != bins.kEnd; bin = bins.Next()) visit(bin);
}

struct ClearWord {
  TreeView tree;
  std::size_t first_word;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const at = first_word + item;
    if (tree.marks[at] == 0) return;
    auto const slot = static_cast<std::uint32_t>(at / tree.MarkWords());
    ForEachInWord(tree, slot, static_cast<std::uint32_t>(at - slot * tree.MarkWords()),
                  [&](std::uint32_t bin) { tree.Histogram(slot)[bin] = {0, 0}; });
    tree.marks[at] = 0;
  }
};

/// Takes one word of a job's built histogram off the derived one.
struct SubtractWord {
  TreeView tree;
  Jobs jobs;

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const job = static_cast<std::uint32_t>(item / tree.MarkWords());
    auto const word = static_cast<std::uint32_t>(item - job * tree.MarkWords());
    auto derived = jobs.FirstNode() + 2 * job;
    if (tree.nodes[derived].role != Role::kDerived) ++derived;
    if (tree.nodes[derived].role != Role::kDerived) return;
    auto const built_slot = tree.nodes[derived ^ 1].slot;
    auto const slot = tree.nodes[derived].slot;
    if (tree.Marks(built_slot)[word] == 0) return;
    auto marks = tree.Marks(slot)[word];
    ForEachInWord(tree, built_slot, word, [&](std::uint32_t bin) {
      auto const rest = tree.Histogram(slot)[bin] - tree.Histogram(built_slot)[bin];
      tree.Histogram(slot)[bin] = rest;
      marks = rest == Sum{0, 0} ? marks & ~MarkOf(bin) : marks | MarkOf(bin);
    });
    tree.Marks(slot)[word] = marks;
  }
};

/// One feature of one node, for one thread: most have too few marks to keep a team busy.
struct SearchMarkedFeature {
  TreeView tree;
  Jobs jobs;

  /// Calls `visit(bin, sum)` with the sum of the feature's bins up to, or down to, each marked one.
  /// Returns the sum of all.
  template <bool kUpward, typename Visit>
  SHARDWOOD_HD Sum Scan(std::uint32_t slot, Feature feature, Visit const& visit) const {
    constexpr int kBatch = 8;  // Loads in flight.
    MarkedBins<kUpward> marked{tree.Marks(slot), feature.first_bin,
                               feature.first_bin + feature.n_bins};
    auto const* const histogram = tree.Histogram(slot);
    for (Sum sum{0, 0};;) {
      std::uint32_t bins[kBatch];
      Sum cells[kBatch];
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        bins[k] = marked.Next();
        cells[k] = bins[k] != marked.kEnd ? histogram[bins[k]] : Sum{0, 0};
      }
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (bins[k] == marked.kEnd) return sum;
        sum = sum + cells[k];
        visit(bins[k] - feature.first_bin, sum);
      }
    }
  }

  /// Calls `visit(order, left)` for the splits of `FeatureScan`, but those that repeat an earlier
  /// one across an unmarked bin.
  template <typename Visit>
  SHARDWOOD_HD void ForEachSplit(std::uint32_t slot, Feature feature, Sum total,
                                 Visit const& visit) const {
    if (Scan<true>(slot, feature, visit) == total) return;
    Scan<false>(slot, feature, [&](std::uint32_t bin, Sum right) {
      visit(MirrorOrder(bin, feature.n_bins), total - right);
    });
  }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const node = jobs.FirstNode() + static_cast<std::uint32_t>(item / tree.n_features);
    auto const index = static_cast<std::uint32_t>(item % tree.n_features);
    auto const feature = tree.features[index];
    if (tree.nodes[node].role < Role::kBuilt || feature.n_bins == 0) return;
    auto const slot = tree.nodes[node].slot;
    MarkedBins marked{tree.Marks(slot), feature.first_bin, feature.first_bin + feature.n_bins};
    if (marked.Next() == marked.kEnd || !IsAllowed(tree, jobs, node, index)) return;

    ScalarJudge const judge{tree, node, feature.monotone};
    TopBounds top;
    std::uint32_t likeliest = 0;
    Sum likeliest_left{0, 0};
    ForEachSplit(slot, feature, judge.Total(), [&](std::uint32_t order, Sum left) {
      if (!top.Add(judge.Bound(left))) return;
      likeliest = order;
      likeliest_left = left;
    });
    auto goal = judge.Goal(LeadingGain(tree, node));
    if (top.highest < goal) return;
    auto best = Better(Candidate::None(), {judge.Gain(likeliest_left), index, likeliest});
    goal = std::max(goal, judge.Goal(best.gain));
    if (top.second >= goal) {
      ForEachSplit(slot, feature, judge.Total(), [&](std::uint32_t order, Sum left) {
        if (judge.Bound(left) >= goal) best = Better(best, {judge.Gain(left), index, order});
      });
    }
    Enter(tree, jobs, node, best);
  }
};

}  // namespace

void ClearMarked(Stream& stream, TreeView const& tree, std::size_t first, std::size_t count) {
  ForEach(stream, count * tree.MarkWords(), ClearWord{tree, first * tree.MarkWords()});
}

void SearchMarked(Stream& stream, TreeView const& tree, Jobs jobs) {
  if (!jobs.IsRoot()) ForEach(stream, jobs.count * tree.MarkWords(), SubtractWord{tree, jobs});
  ForEach(stream, std::size_t{jobs.Nodes()} * tree.n_features, SearchMarkedFeature{tree, jobs},
          256);
}

}  // namespace shardwood

#include <algorithm>

#include "runtime/for_each.h"
#include "tree/histogram/occupancy.h"
#include "tree/split/evaluator.h"
#include "tree/split/scan.h"
#include "tree/split/search_occupied.h"

namespace shardwood {
namespace {

/// An item is one feature of one node. One thread takes it, because most features have too few
/// occupied bins to keep a warp busy.
struct SearchOccupiedFeature {
  TreeView tree;
  SplitBatch batch;

  /// Calls `visit(bin, sum)` for each occupied bin of the feature, upwards or downwards, with the
  /// sum of the bins visited so far. Returns the sum of all.
  template <bool kUpward, typename Visit>
  SHARDWOOD_HD GradientSum Scan(std::uint32_t slot, Feature feature, Visit const& visit) const {
    constexpr int kBatch = 8;  // Loads in flight.
    OccupiedBins<kUpward> occupied{tree.OccupancyBitmap(slot), feature.first_bin,
                                   feature.first_bin + feature.n_bins};
    auto const* const histogram = tree.Histogram(slot);
    for (GradientSum sum{0, 0};;) {
      std::uint32_t bins[kBatch];
      GradientSum cells[kBatch];
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        bins[k] = occupied.Next();
        cells[k] = bins[k] != occupied.kEnd ? histogram[bins[k]] : GradientSum{0, 0};
      }
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (bins[k] == occupied.kEnd) return sum;
        sum = sum + cells[k];
        visit(bins[k] - feature.first_bin, sum);
      }
    }
  }

  /// Calls `visit(scan_index, left)` for the splits of `FeatureScan`. It leaves out those that
  /// differ from an earlier one only by empty bins, and the backward scan if no value is missing.
  template <typename Visit>
  SHARDWOOD_HD void ForEachSplit(std::uint32_t slot, Feature feature, GradientSum total,
                                 Visit const& visit) const {
    if (Scan<true>(slot, feature, visit) == total) return;
    Scan<false>(slot, feature, [&](std::uint32_t bin, GradientSum right) {
      visit(MirrorScanIndex(bin, feature.n_bins), total - right);
    });
  }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const node = batch.FirstNode() + static_cast<std::uint32_t>(item / tree.n_features);
    auto const feature_id = static_cast<std::uint32_t>(item % tree.n_features);
    auto const feature = tree.features[feature_id];
    if (tree.nodes[node].role < NodeRole::kBuilt || feature.n_bins == 0) return;
    auto const slot = tree.nodes[node].slot;
    OccupiedBins occupied{tree.OccupancyBitmap(slot), feature.first_bin,
                          feature.first_bin + feature.n_bins};
    if (occupied.Next() == occupied.kEnd || !IsAllowed(tree, batch, node, feature_id)) return;

    SplitEvaluator const evaluator{tree, node, feature.monotone};
    // As in search.cu, the split with the highest bound gets its exact gain first.
    TopTwoBounds top;
    std::uint32_t likeliest = 0;
    GradientSum likeliest_left{0, 0};
    ForEachSplit(slot, feature, evaluator.Total(), [&](std::uint32_t scan_index, GradientSum left) {
      if (!top.Add(evaluator.UpperBound(left))) return;
      likeliest = scan_index;
      likeliest_left = left;
    });
    auto threshold = evaluator.PruneThreshold(BestGainSoFar(tree, node));
    if (top.highest < threshold) return;
    auto best = BetterIfLegal(SplitCandidate::None(),
                              {evaluator.Gain(likeliest_left), feature_id, likeliest});
    threshold = std::max(threshold, evaluator.PruneThreshold(best.gain));
    if (top.second >= threshold) {
      ForEachSplit(slot, feature, evaluator.Total(),
                   [&](std::uint32_t scan_index, GradientSum left) {
                     if (evaluator.UpperBound(left) >= threshold)
                       best = BetterIfLegal(best, {evaluator.Gain(left), feature_id, scan_index});
                   });
    }
    SubmitCandidate(tree, batch, node, best);
  }
};

}  // namespace

void SearchOccupiedBins(Stream& stream, TreeView const& tree, SplitBatch batch) {
  if (!batch.IsRoot()) SubtractOccupiedBins(stream, tree, batch);
  ForEach(stream, std::size_t{batch.Nodes()} * tree.n_features, SearchOccupiedFeature{tree, batch},
          256);
}

}  // namespace shardwood

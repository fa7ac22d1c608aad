// The possible splits of one feature at one node. A split's scan index is its place in the order in
// which XGBoost tries them, which decides ties.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tree/grow/tree_view.h"
#include "tree/split/category_ends.h"

namespace shardwood {

/// The scan indices from `n_bins` on go through the bins backwards. This turns such an index into
/// the number of bins before the split, and that number back into the index.
SHARDWOOD_HD inline std::uint32_t MirrorScanIndex(std::uint32_t value, std::uint32_t n_bins) {
  return 2 * n_bins - 1 - value;
}

/// The `count` scan indices that are worth trying: [0, n_first), and the rest from `n_bins` on.
struct ScanIndices {
  std::uint32_t n_bins;
  std::uint32_t n_first;
  std::uint32_t count;

  /// A numeric feature with no missing values needs no backward scan: it would repeat the splits.
  SHARDWOOD_HD ScanIndices(SplitParams const& params, Feature feature, bool has_missing)
      : n_bins{feature.n_bins},
        n_first{feature.kind == FeatureKind::kPartition
                    ? CategoriesPerEnd(n_bins, params.max_cat_threshold)
                    : n_bins},
        count{has_missing || feature.kind != FeatureKind::kNumeric ? 2 * n_first : n_first} {}

  SHARDWOOD_HD std::uint32_t operator[](std::uint32_t i) const {
    return i < n_first ? i : i - n_first + n_bins;
  }
};

/// Reads a split's sums from a feature's prefix sums. With n bins, scan index i means:
///
///   numeric    below n: bins 0..i go left, and missing values right.
///              from n:  the last i - n + 1 bins go right, and missing values left.
///   one-hot    category i / 2 goes right, and with it the missing values if i is odd.
///   partition  as numeric over the sorted categories, with the sides swapped.
class FeatureScan {
 public:
  /// `index` counts the node within its step.
  SHARDWOOD_HD FeatureScan(TreeView const& tree, std::uint32_t node, std::uint32_t index,
                           Feature feature)
      : feature_{feature},
        totals_{tree.nodes.Targets(node)},
        sums_{tree.Histogram(tree.nodes[node].slot) + feature.first_bin},
        pitch_{tree.TargetSize()},
        ends_{tree, index, feature} {}

  /// Makes it read the first target's prefix sums from `copy`.
  SHARDWOOD_HD void ReadFrom(GradientSum* copy) { sums_ = copy; }

  /// The prefix sums of the bins. Not for partitions.
  [[nodiscard]] SHARDWOOD_HD GradientSum* Sums(std::uint32_t target) const {
    return sums_ + target * pitch_;
  }

  /// The sum of the first `count` bins.
  [[nodiscard]] SHARDWOOD_HD GradientSum First(std::uint32_t count, std::uint32_t target) const {
    return count == 0 ? GradientSum{0, 0} : Sums(target)[count - 1];
  }

  /// The sum of the rows that have no value for this feature.
  [[nodiscard]] SHARDWOOD_HD GradientSum Missing(std::uint32_t target) const {
    return totals_[target].sum - (feature_.kind == FeatureKind::kPartition
                                      ? ends_.Total(target)
                                      : First(feature_.n_bins, target));
  }

  /// How many bins, from the first, lie before the split. Not for one-hot splits.
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Boundary(std::uint32_t scan_index) const {
    return scan_index < feature_.n_bins ? scan_index + 1
                                        : MirrorScanIndex(scan_index, feature_.n_bins);
  }

  [[nodiscard]] SHARDWOOD_HD bool DefaultLeft(std::uint32_t scan_index) const {
    if (feature_.kind == FeatureKind::kOneHot) return scan_index % 2 == 0;
    return (scan_index < feature_.n_bins) == (feature_.kind == FeatureKind::kPartition);
  }

  /// The sum of the rows that go left. `missing` is `Missing(target)`.
  [[nodiscard]] SHARDWOOD_HD GradientSum Left(std::uint32_t scan_index, std::uint32_t target,
                                              GradientSum missing) const {
    auto const present = PresentLeft(scan_index, target, totals_[target].sum - missing);
    return DefaultLeft(scan_index) ? present + missing : present;
  }

 private:
  /// The part of `all`, the sum of the rows that have a value, that goes left.
  [[nodiscard]] SHARDWOOD_HD GradientSum PresentLeft(std::uint32_t scan_index, std::uint32_t target,
                                                     GradientSum all) const {
    if (feature_.kind == FeatureKind::kNumeric) return First(Boundary(scan_index), target);
    if (feature_.kind == FeatureKind::kOneHot) {
      return all - (First(scan_index / 2 + 1, target) - First(scan_index / 2, target));
    }
    auto const cut = CategoryCut::At(scan_index, feature_.n_bins);
    auto const apart = ends_.Sums(cut.end, target)[cut.last];
    return cut.end == End::kLow ? all - apart : apart;
  }

  Feature feature_;
  NodeTarget const* totals_;
  GradientSum* sums_;
  std::size_t pitch_;
  CategoryEnds ends_;
};

}  // namespace shardwood

// The possible splits of one feature at one node. A split's scan index is its place in the order in
// which XGBoost tries them, which decides ties.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tree/grow/tree_view.h"

namespace shardwood {

/// The scan indices from `n_bins` on go through the bins backwards. This turns such an index into
/// the number of bins before the split, and that number back into the index.
SHARDWOOD_HD inline std::uint32_t MirrorScanIndex(std::uint32_t value, std::uint32_t n_bins) {
  return 2 * n_bins - 1 - value;
}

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
      : feature_{feature}, totals_{tree.nodes.Targets(node)} {
    if (feature.kind == FeatureKind::kPartition) {
      pitch_ = tree.n_sorted;
      sums_ = tree.sorted_sums + pitch_ * tree.nodes.n_targets * index + feature.first_sorted;
    } else {
      pitch_ = tree.TargetSize();
      sums_ = tree.Histogram(tree.nodes[node].slot) + feature.first_bin;
    }
  }

  /// The prefix sums of the bins, or of the sorted categories.
  [[nodiscard]] SHARDWOOD_HD GradientSum* Sums(std::uint32_t target) const {
    return sums_ + target * pitch_;
  }

  /// The sum of the first `count` bins.
  [[nodiscard]] SHARDWOOD_HD GradientSum First(std::uint32_t count, std::uint32_t target) const {
    return count == 0 ? GradientSum{0, 0} : Sums(target)[count - 1];
  }

  /// The sum of the rows that have no value for this feature.
  [[nodiscard]] SHARDWOOD_HD GradientSum Missing(std::uint32_t target) const {
    return totals_[target].sum - First(feature_.n_bins, target);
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
    auto const part = feature_.kind == FeatureKind::kOneHot
                          ? First(scan_index / 2 + 1, target) - First(scan_index / 2, target)
                          : First(Boundary(scan_index), target);
    auto const present =
        feature_.kind == FeatureKind::kNumeric ? part : totals_[target].sum - missing - part;
    return DefaultLeft(scan_index) ? present + missing : present;
  }

 private:
  Feature feature_;
  NodeTarget const* totals_;
  GradientSum* sums_;
  std::size_t pitch_;
};

}  // namespace shardwood

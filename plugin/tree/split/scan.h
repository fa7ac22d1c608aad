// The splits of one feature at one node, numbered in the order in which stock scans them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tree/grow/state.h"

namespace shardwood {

/// Turns an order from `n_bins` on into the number of bins on its left, and back.
SHARDWOOD_HD inline std::uint32_t MirrorOrder(std::uint32_t value, std::uint32_t n_bins) {
  return 2 * n_bins - 1 - value;
}

/// With n bins, `order` means:
///
///   numeric    below n: bins 0..order go left, and missing values right.
///              from n:  the last order - n + 1 bins go right, and missing values left.
///   one-hot    category order / 2 goes right, and with it the missing values if `order` is odd.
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

  /// The running sums of the bins, or of the sorted categories.
  [[nodiscard]] SHARDWOOD_HD Sum* Sums(std::uint32_t target) const {
    return sums_ + target * pitch_;
  }

  /// The sum of the first `count` bins.
  [[nodiscard]] SHARDWOOD_HD Sum First(std::uint32_t count, std::uint32_t target) const {
    return count == 0 ? Sum{0, 0} : Sums(target)[count - 1];
  }

  [[nodiscard]] SHARDWOOD_HD Sum Missing(std::uint32_t target) const {
    return totals_[target].sum - First(feature_.n_bins, target);
  }

  /// How many bins, from the first, lie on the one side. Not for one-hot splits.
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Boundary(std::uint32_t order) const {
    return order < feature_.n_bins ? order + 1 : MirrorOrder(order, feature_.n_bins);
  }

  [[nodiscard]] SHARDWOOD_HD bool DefaultLeft(std::uint32_t order) const {
    if (feature_.kind == FeatureKind::kOneHot) return order % 2 == 0;
    return (order < feature_.n_bins) == (feature_.kind == FeatureKind::kPartition);
  }

  /// What goes left, given the target's `missing` sum.
  [[nodiscard]] SHARDWOOD_HD Sum Left(std::uint32_t order, std::uint32_t target,
                                      Sum missing) const {
    auto const part = feature_.kind == FeatureKind::kOneHot
                          ? First(order / 2 + 1, target) - First(order / 2, target)
                          : First(Boundary(order), target);
    auto const present =
        feature_.kind == FeatureKind::kNumeric ? part : totals_[target].sum - missing - part;
    return DefaultLeft(order) ? present + missing : present;
  }

 private:
  Feature feature_;
  NodeTarget const* totals_;
  Sum* sums_;
  std::size_t pitch_;
};

}  // namespace shardwood

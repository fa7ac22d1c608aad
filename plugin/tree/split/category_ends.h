// The two ends of a feature's categories, in the order of their `CategoryWeight` at a node.
//
// A partition cuts that order in two, and `max_cat_threshold` allows only cuts near its ends. So
// the categories are never all sorted: on a GPU, one warp picks out the lowest, and another the
// highest. The CPU has end_picker.h.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

enum class End : std::uint8_t { kLow, kHigh };

/// The most categories that a partition may set apart at one end.
SHARDWOOD_HD inline std::uint32_t CategoriesPerEnd(std::uint32_t n_bins,
                                                   std::uint32_t max_cat_threshold) {
  return std::min(n_bins, max_cat_threshold) - 1;
}

/// The places in which one end is picked out. There is always at least one to spare.
SHARDWOOD_HD inline std::uint32_t RoomPerEnd(std::uint32_t n_bins,
                                             std::uint32_t max_cat_threshold) {
  constexpr std::uint32_t kLeastSpare = 320;
  auto const n_kept = CategoriesPerEnd(n_bins, max_cat_threshold);
  return std::min(n_bins, n_kept + (n_kept > kLeastSpare ? n_kept : kLeastSpare));
}

/// A partition, which sets apart the categories from 0 to `last` of one end.
struct CategoryCut {
  End end;
  std::uint32_t last;

  /// See `FeatureScan`.
  SHARDWOOD_HD static CategoryCut At(std::uint32_t scan_index, std::uint32_t n_bins) {
    return scan_index < n_bins ? CategoryCut{End::kLow, scan_index}
                               : CategoryCut{End::kHigh, scan_index - n_bins};
  }
};

/// Where the ends of one `kPartition` feature at one node are kept. Each runs from the outermost
/// category inwards.
class CategoryEnds {
 public:
  /// `index` counts the node within its step.
  SHARDWOOD_HD CategoryEnds(TreeView const& tree, std::uint32_t index, Feature feature)
      : room_{RoomPerEnd(feature.n_bins, tree.params.max_cat_threshold)},
        pitch_{tree.n_sorted},
        categories_{tree.sorted + pitch_ * index + feature.first_sorted},
        sums_{tree.sorted_sums + pitch_ * tree.nodes.n_targets * index + feature.first_sorted} {}

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Room() const { return room_; }
  [[nodiscard]] SHARDWOOD_HD SortedCategory* Categories(End end) const {
    return categories_ + (end == End::kLow ? 0 : room_);
  }
  /// The prefix sums of those categories.
  [[nodiscard]] SHARDWOOD_HD GradientSum* Sums(End end, std::uint32_t target) const {
    return sums_ + target * pitch_ + (end == End::kLow ? 0 : room_);
  }
  /// The sum of all categories. It has the spare place of the low end.
  [[nodiscard]] SHARDWOOD_HD GradientSum& Total(std::uint32_t target) const {
    return Sums(End::kLow, target)[room_ - 1];
  }

 private:
  std::uint32_t room_;
  std::size_t pitch_;
  SortedCategory* categories_;
  GradientSum* sums_;
};

/// Queues finding the ends and their prefix sums, for the nodes that `batch` made. It must come
/// before the derived nodes get their histograms.
void FindCategoryEnds(Stream& stream, TreeView const& tree, SplitBatch batch);

}  // namespace shardwood

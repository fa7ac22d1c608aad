#include "tree/grow/for_each_tree.h"
#include "tree/split/category_ends.h"
#include "tree/split/end_picker.h"
#include "tree/split/evaluator.h"
#include "tree/split/prefix_sums.h"

namespace shardwood {
namespace {

/// One feature's bins at a node. A derived node's slot still holds its parent's.
class NodeBins {
 public:
  SHARDWOOD_HD NodeBins(TreeView const& tree, std::uint32_t node, Feature feature)
      : pitch_{tree.TargetSize()},
        stored_{tree.Histogram(tree.nodes[node].slot) + feature.first_bin},
        sibling_{tree.nodes[node].role == NodeRole::kDerived
                     ? tree.Histogram(tree.nodes[node ^ 1].slot) + feature.first_bin
                     : nullptr} {}

  SHARDWOOD_HD GradientSum operator()(std::size_t category, std::uint32_t target) const {
    auto const at = target * pitch_ + category;
    return stored_[at] - (sibling_ != nullptr ? sibling_[at] : GradientSum{0, 0});
  }

 private:
  std::size_t pitch_;
  GradientSum const* stored_;
  GradientSum const* sibling_;
};

/// An item is one end of one feature at one node.
struct FindEnd {
  TreeView tree;
  SplitBatch batch;

  /// The high end is the low end of a mirror image: its keys are negated, and its categories count
  /// backwards. This turns a category into its number in the image, and back.
  SHARDWOOD_HD static std::uint32_t Mirrored(End end, std::uint32_t category, Feature feature) {
    return end == End::kLow ? category : feature.n_bins - 1 - category;
  }

  /// Gives each member `kBatch` categories, from `first` on. The key is the category's leaf weight,
  /// or with vector leaves the dot product of its weights with the node's.
  template <typename Team>
  SHARDWOOD_HD void Load(Team team, std::uint32_t node, Feature feature, NodeBins const& bins,
                         End end, std::uint32_t first, SortedCategory* loaded) const {
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      loaded[k] = {0, first + k * team.kSize + team.Lane()};
    }
    for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
      GradientSum cells[Team::kBatch];
#pragma unroll
      for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
        auto const number = std::min<std::uint32_t>(loaded[k].category, feature.n_bins - 1);
        cells[k] = bins(Mirrored(end, number, feature), target);
      }
      auto const weight = [&](GradientSum sum) {
        return CategoryWeight(tree.params, tree.scales[target].FromUnits(sum));
      };
      auto const direction =
          tree.params.vector_leaves ? weight(tree.nodes.Targets(node)[target].sum) : 1.0F;
#pragma unroll
      for (std::uint32_t k = 0; k < Team::kBatch; ++k)
        loaded[k].key += direction * weight(cells[k]);
    }
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      auto& key = loaded[k].key;
      key = IsNan(key) ? 0 : (end == End::kLow ? key : -key);
    }
  }

  /// Leaves the lowest `n_kept` categories of the image in `items`, in order. It collects those
  /// that may belong there. Whenever the room runs out, it sorts them and keeps the lowest, and the
  /// last of those then bars most of what follows. If all have room, all end up in order.
  template <typename Team>
  SHARDWOOD_HD void PickLowest(Team team, std::uint32_t node, Feature feature, NodeBins const& bins,
                               End end, SortedCategory* items, std::uint32_t n_kept,
                               std::uint32_t room) const {
    constexpr std::uint32_t kAtOnce = Team::kBatch * Team::kSize;
    SortedCategory bar{kInfinity, UINT64_MAX};
    std::uint32_t size = 0;
    for (std::uint32_t first = 0;; first += kAtOnce) {
      bool const is_done = first >= feature.n_bins;
      if (is_done || (room < feature.n_bins && size + kAtOnce > room)) {
        team.Sort(items, size);
        if (is_done) return;
        size = n_kept;
        bar = items[n_kept - 1];
      }
      SortedCategory loaded[Team::kBatch];
      Load(team, node, feature, bins, end, first, loaded);
#pragma unroll
      for (auto const& own : loaded) {
        bool const enters = own.category < feature.n_bins && own < bar;
        if (!team.Any(enters)) continue;
        auto const count = team.InclusiveSum(enters ? 1U : 0U);
        if (enters) items[size + count - 1] = own;
        size += team.Last(count);
      }
    }
  }

  /// Finds `end`, and the high end too if all categories have room.
  template <typename Team>
  SHARDWOOD_HD void PickOnGpu(Team team, std::uint32_t node, Feature feature, NodeBins const& bins,
                              End end, CategoryEnds const& ends, std::uint32_t n_kept) const {
    auto* const items = ends.Categories(end);
    PickLowest(team, node, feature, bins, end, items, n_kept, ends.Room());
    if (end == End::kLow && ends.Room() < feature.n_bins) return;
    auto* const high = ends.Categories(End::kHigh);
    for (auto i = team.Lane(); i < n_kept; i += team.kSize) {
      high[i].category = end == End::kLow ? items[feature.n_bins - 1 - i].category
                                          : Mirrored(End::kHigh, high[i].category, feature);
    }
    team.Sync();
  }

#ifndef __CUDA_ARCH__
  void PickOnCpu(std::uint32_t node, Feature feature, NodeBins const& bins,
                 CategoryEnds const& ends, std::uint32_t n_kept) const {
    auto& picker = EndPicker::OfThread();
    picker.Start(n_kept);
    for (std::uint32_t category = 0; category < feature.n_bins; ++category) {
      SortedCategory loaded{};
      Load(SoloTeam{}, node, feature, bins, End::kLow, category, &loaded);
      picker.Add(loaded);
    }
    picker.Finish(ends.Categories(End::kLow), ends.Categories(End::kHigh));
  }
#endif

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const own_end = item % 2 == 0 ? End::kLow : End::kHigh;
    auto const feature_id =
        tree.first_searched + static_cast<std::uint32_t>(item / 2 % tree.n_searched);
    auto const index = static_cast<std::uint32_t>(item / 2 / tree.n_searched);
    auto const node = batch.FirstNode() + index;
    auto const feature = tree.features[feature_id];
    if (feature.kind != FeatureKind::kPartition || tree.nodes[node].role < NodeRole::kBuilt) return;
    auto const n_kept = CategoriesPerEnd(feature.n_bins, tree.params.max_cat_threshold);
    CategoryEnds const ends{tree, index, feature};
    // Whether the low end's team finds both ends.
    bool const has_both = Team::kSize == 1 || ends.Room() == feature.n_bins;
    if (n_kept == 0 || (has_both && own_end == End::kHigh)) return;
    if (!IsAllowed(tree, batch, node, feature_id)) return;

    NodeBins const bins{tree, node, feature};
    if constexpr (Team::kSize > 1) PickOnGpu(team, node, feature, bins, own_end, ends, n_kept);
#ifndef __CUDA_ARCH__
    if constexpr (Team::kSize == 1) PickOnCpu(node, feature, bins, ends, n_kept);
#endif
#pragma unroll 1
    for (std::uint32_t turn = 0; turn < (has_both ? 2 : 1); ++turn) {
      auto const end = turn == 0 ? own_end : End::kHigh;
      for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
        auto const read = [&](std::uint32_t i) {
          return bins(ends.Categories(end)[i].category, target);
        };
        auto* const sums = ends.Sums(end, target);
        PrefixSums(team, n_kept, read, nullptr,
                   [&](std::uint32_t i, GradientSum sum, GradientSum) { sums[i] = sum; });
      }
    }
  }
};

}  // namespace

void FindCategoryEnds(Stream& stream, TreeView const& tree, SplitBatch batch) {
  if (tree.n_sorted == 0) return;
  ForEachTeamInEachTree(stream, std::size_t{2} * batch.Nodes() * tree.n_searched,
                        FindEnd{tree, batch}, 2 * FeatureGrain(tree));
}

}  // namespace shardwood

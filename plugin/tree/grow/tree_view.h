// A growing tree as kernels see it: one struct of pointers and sizes, which every launch gets.
// `Workspace` owns the memory behind it.
//
// Every device holds the same nodes, but only its own rows. Histograms are stored in numbered
// slots, and each node that needs one knows its slot.
//
// Several trees may grow together. The view is then that of the first, and `OfTree` gives the
// others'. One launch serves them all, with the tree as a dimension of its grid.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/bins/bins.h"
#include "tree/gradient_slice.h"
#include "tree/grow/node_table.h"
#include "tree/tree_batch.h"

namespace shardwood {

/// How a feature is split: at a threshold, by one category against the others, or by a partition of
/// its categories into two sets.
enum class FeatureKind : std::uint8_t { kNumeric, kOneHot, kPartition };

struct alignas(16) Feature {
  std::uint32_t first_bin;  ///< Within a histogram, where the features' bins lie end to end.
  std::uint32_t n_bins;
  std::uint32_t first_sorted;  ///< For `kPartition`: its start in a node's part of `sorted`.
  FeatureKind kind;
  std::int8_t monotone;
};

/// All that partitioning needs to know of a row's node, in one 16-byte load.
struct alignas(16) PartitionRule {
  static constexpr std::uint32_t kDefaultLeft = 1;
  static constexpr std::uint32_t kCategorical = 2;
  static constexpr std::uint32_t kListsLeft = 4;  ///< The left child needs a list of its rows.
  static constexpr std::uint32_t kListsRight = 8;
  static constexpr int kFlagBits = 4;

  std::uint32_t column;  ///< The feature, or for sparse bins its first bin.
  std::uint32_t n_bins;  ///< A code from this one on means a missing value.
  std::uint32_t bin;     ///< For a numeric split: the codes below this one go left.
  /// The left child, shifted up by `kFlagBits`, and the flags. 0 until the node is split.
  std::uint32_t left_and_flags;
};

/// The part of a shard's row list that holds a node's rows. A left child fills its parent's range
/// from the front and a right child from the back, so neither needs to know its size in advance.
struct alignas(8) RowRange {
  std::uint32_t begin;
  std::uint32_t end;
};

struct ShardView {
  BinsView bins;
  std::size_t offset;  ///< Where its rows start in the device's per-row arrays.
  std::uint32_t n_rows;
};

struct alignas(16) SortedCategory {
  double key;
  /// 32 bits would do, but nvcc would then copy the struct's padding byte by byte.
  std::uint64_t category;

  SHARDWOOD_HD bool operator<(SortedCategory const& other) const {
    // `|` and `&`, unlike `||` and `&&`, need no branch.
    return static_cast<bool>(int{key < other.key} |
                             (int{key == other.key} & int{category < other.category}));
  }
};

constexpr std::uint32_t kBinsPerWord = 32;

/// A bin's bit within its word of an occupancy bitmap.
SHARDWOOD_HD inline std::uint32_t OccupancyBit(std::uint32_t bin) {
  return 1U << bin % kBinsPerWord;
}

/// With 256 bins, this gives each thread of a warp one split of a tree with vector leaves.
constexpr std::uint32_t kVectorSearchParts = 8;

struct TreeView {
  SplitParams params;
  bool has_monotone;  ///< Whether some feature has a monotone constraint.
  bool is_sampled;    ///< Whether rows are sampled. Those left out are kept off the row lists.
  /// Whether positions take two bytes, and so only the first half of each shard's part of their
  /// array.
  bool has_short_positions;
  TreeBatch trees;
  /// If the devices plan: the first part of the splits whose children are the last to get
  /// histograms. Any further parts are built one after the other, in the same slots.
  SplitBatch last_part;

  BinFormat format;
  std::uint32_t n_features;
  std::uint32_t n_bins;    ///< Of all features together.
  std::uint32_t n_sorted;  ///< The room that all `kPartition` features take in `sorted`.
  /// A numeric feature that no row lacks, or `n_features`. Its bins add up to a node's total.
  std::uint32_t complete_feature;
  std::uint32_t n_tables;
  std::uint32_t const* table_starts;  ///< From `TableStarts`.
  Feature const* features;
  float const* feature_weights;  ///< Null if all alike.
  /// [feature][word]: a bit for each interaction set that has the feature. Null without interaction
  /// constraints.
  std::uint32_t const* feature_interactions;
  /// This device searches `n_searched` features for splits, from this one on.
  std::uint32_t first_searched;
  std::uint32_t n_searched;

  std::uint32_t n_shards;
  /// The shards of a node in `ranges`. It exceeds `n_shards` in the view of one spilled page.
  std::uint32_t range_pitch;
  std::uint32_t most_rows;  ///< The size of the largest shard.
  ShardView const* shards;
  GradientView gradients;
  std::uint32_t* positions;  ///< [row]: its node, and the bit `kUnsampled`.
  std::uint32_t* row_lists;  ///< For each shard, the rows of the built nodes. See `RowRange`.

  std::int64_t* magnitudes;  ///< [target][class]: the counts of `CountMagnitudes`.
  FixedPointScale* scales;   ///< [target]
  NodeTable nodes;
  PartitionRule* partition_rules;  ///< [node]
  RowRange* ranges;                ///< [node][shard]
  /// [slot][tree][target][bin], with one more cell after each target's bins for the root's total.
  /// Searching a node replaces a feature's bins by their prefix sums, unless it is `kPartition` or
  /// there are occupancy bitmaps. Histogram subtraction works on prefix sums as it does on bins. On
  /// the last level, only the sums of a feature's best split need be stored.
  GradientSum* histograms;
  std::uint32_t* occupancy;  ///< [slot][word]: the bitmaps of occupancy.h, or null.

  // Scratch for the search. Here nodes count from the first of the current step.
  SplitCandidate* candidates;  ///< [node][feature][part]
  std::uint64_t* column_keys;  ///< [node][feature]. Null without column sampling.
  SortedCategory* sorted;      ///< [node][place]: see category_ends.h.
  GradientSum* sorted_sums;    ///< [node][target][place]

  // What each tree of the batch takes of the arrays above.
  std::size_t row_pitch;     ///< Rows.
  std::uint32_t node_pitch;  ///< Nodes.
  std::uint32_t step_pitch;  ///< Nodes of the current step.
  std::size_t slot_pitch;    ///< The cells of one slot, in all trees together.

  /// Which of the batch's sets of gradients a tree uses. Without sampling, a group's share one.
  [[nodiscard]] SHARDWOOD_HD std::uint32_t GradientSetOf(std::uint32_t tree) const {
    return is_sampled ? tree : trees.Part(tree, 1).group - trees.group;
  }
  /// The view of one tree of the batch.
  [[nodiscard]] SHARDWOOD_HD TreeView OfTree(std::uint32_t tree) const {
    auto own = *this;
    own.trees = trees.Part(tree, 1);
    std::size_t const first_plane = GradientSetOf(tree) * nodes.n_targets;
    own.gradients.pairs += first_plane * gradients.pitch;
    own.magnitudes += first_plane * kClassesPerTarget;
    own.positions += tree * row_pitch;
    own.row_lists += tree * row_pitch;
    own.scales += std::size_t{tree} * nodes.n_targets;
    own.nodes = nodes.OfTree(tree);
    own.partition_rules += std::size_t{tree} * node_pitch;
    own.ranges += std::size_t{tree} * node_pitch * range_pitch;
    own.histograms += tree * SlotSize();
    auto const first_node = std::size_t{tree} * step_pitch;
    own.candidates += first_node * n_features * SearchParts();
    if (column_keys != nullptr) own.column_keys += first_node * n_features;
    own.sorted += first_node * n_sorted;
    own.sorted_sums += first_node * n_sorted * nodes.n_targets;
    return own;
  }

  /// How many teams share the splits of one feature at one node. Each leaves a candidate.
  [[nodiscard]] SHARDWOOD_HD std::uint32_t SearchParts() const {
    return params.vector_leaves ? kVectorSearchParts : 1;
  }
  /// Those candidates. `index` counts the node within its step.
  [[nodiscard]] SHARDWOOD_HD SplitCandidate* Candidates(std::uint32_t index,
                                                        std::uint32_t feature) const {
    return candidates + (std::size_t{index} * n_features + feature) * SearchParts();
  }

  /// The slot for the built child of a split that the devices plan.
  [[nodiscard]] SHARDWOOD_HD std::uint32_t SlotOfSplit(std::uint32_t split) const {
    return split < last_part.first ? split : last_part.first + split % last_part.count;
  }

  /// The cells of one target's histogram.
  [[nodiscard]] SHARDWOOD_HD std::size_t TargetSize() const { return std::size_t{n_bins} + 1; }
  [[nodiscard]] SHARDWOOD_HD std::size_t SlotSize() const { return TargetSize() * nodes.n_targets; }
  [[nodiscard]] SHARDWOOD_HD GradientSum* Histogram(std::uint32_t slot,
                                                    std::uint32_t target = 0) const {
    return histograms + slot * slot_pitch + target * TargetSize();
  }
  [[nodiscard]] SHARDWOOD_HD std::size_t OccupancyWords() const {
    return DivRoundUp(SlotSize(), kBinsPerWord);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t* OccupancyBitmap(std::uint32_t slot) const {
    return occupancy + slot * OccupancyWords();
  }
  [[nodiscard]] SHARDWOOD_HD RowRange& Range(std::uint32_t node, std::uint32_t shard) const {
    return ranges[std::size_t{node} * range_pitch + shard];
  }

  bool operator==(TreeView const&) const = default;
};

}  // namespace shardwood

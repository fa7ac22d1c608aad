// A growing tree, as kernels see it. Every device holds the same nodes, and its own rows.
//
// Growth proceeds in steps, and each step carries out some jobs. A job splits one node: job j makes
// the nodes 2j and 2j + 1. Job 0 makes the root, which is node 1.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/bins/bins.h"
#include "runtime/random.h"
#include "tree/split/gain.h"

namespace shardwood {

constexpr std::uint32_t kRoot = 1;
/// Kernels keep a counter for each node of a step in shared memory.
constexpr std::uint32_t kMaxJobsPerStep = 1024;
/// A routing rule has 28 bits for a node.
constexpr std::uint32_t kMaxJobs = 1 << 27;

struct Jobs {
  std::uint32_t first;
  std::uint32_t count;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t FirstNode() const { return 2 * first; }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Nodes() const { return 2 * count; }
  [[nodiscard]] SHARDWOOD_HD bool IsRoot() const { return first == 0; }
};

enum class Role : std::uint8_t {
  kUnused,   ///< Its job found nothing to split.
  kLeaf,     ///< At the depth limit, so it needs no histogram.
  kBuilt,    ///< Its rows are listed, and its histogram is built from them.
  kDerived,  ///< Its histogram is its parent's minus its sibling's, in the parent's slot.
};

struct alignas(16) Node {
  RandomKey key;  ///< Follows from the path, whatever the order of the jobs.
  double score;
  std::int64_t leader;  ///< The `Rank` of the best candidate that the search has found, or 0.
  Candidate best;
  std::uint32_t bin;  ///< Of a numeric `best`: the bins below this one go left.
  std::uint32_t parent;
  std::uint32_t left;  ///< 0 until it is split.
  std::uint32_t slot;  ///< Of its histogram.
  std::int32_t depth;
  Role role;
  bool default_left;
  bool wide;    ///< Root only: some target took the wide fixed point.
  bool finite;  ///< Root only: all gradients are.
};

struct NodeTarget {
  Sum sum;
  Sum left;  ///< The part of `sum` that `best` sends left.
  double cover;
  Bounds bounds;
  float weight;      ///< As its parent's split gave it.
  float own_weight;  ///< Within its own bounds, for the statistics of an inner node.

  /// What it adds to the margins, as a leaf.
  [[nodiscard]] SHARDWOOD_HD float Value(float learning_rate) const {
    return weight * learning_rate;
  }
};

/// The nodes' records: a `Node`, its targets, its categories that go right, and a bit for each
/// interaction group that holds its whole path. One copy fetches all of that.
struct Records {
  std::byte* data;
  std::uint32_t n_targets;
  std::uint32_t category_words;
  std::uint32_t group_words;

  [[nodiscard]] SHARDWOOD_HD std::size_t Stride() const {
    return sizeof(Node) + n_targets * sizeof(NodeTarget) +
           RoundUp((category_words + group_words) * sizeof(std::uint32_t), alignof(Node));
  }
  [[nodiscard]] SHARDWOOD_HD Node& operator[](std::uint32_t node) const {
    return *reinterpret_cast<Node*>(data + node * Stride());
  }
  [[nodiscard]] SHARDWOOD_HD NodeTarget* Targets(std::uint32_t node) const {
    return reinterpret_cast<NodeTarget*>(&(*this)[node] + 1);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t* Categories(std::uint32_t node) const {
    return reinterpret_cast<std::uint32_t*>(Targets(node) + n_targets);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t* Groups(std::uint32_t node) const {
    return Categories(node) + category_words;
  }
};

/// Whether the search of `node` has found a split that is worth making.
SHARDWOOD_HD inline bool IsSplittable(Records const& nodes, std::uint32_t node,
                                      SplitParams const& params) {
  auto const& record = nodes[node];
  return record.role >= Role::kBuilt &&
         IsAccepted(params, record.best.gain, record.score, nodes.n_targets);
}

/// A category's bit within its word, in XGBoost's order.
SHARDWOOD_HD inline std::uint32_t CategoryBit(std::uint32_t category) {
  return 0x80000000U >> category % 32;
}

enum class FeatureKind : std::uint8_t { kNumeric, kOneHot, kPartition };

struct alignas(16) Feature {
  std::uint32_t first_bin;
  std::uint32_t n_bins;
  std::uint32_t first_sorted;  ///< Of a `kPartition` feature, within a node's sorting space.
  FeatureKind kind;
  std::int8_t monotone;
};

/// All that routing a row reads of its node, in one load.
struct alignas(16) Rule {
  static constexpr std::uint32_t kDefaultLeft = 1;
  static constexpr std::uint32_t kCategorical = 2;
  static constexpr std::uint32_t kListsLeft = 4;
  static constexpr std::uint32_t kListsRight = 8;
  static constexpr int kFlagBits = 4;

  std::uint32_t column;  ///< The feature, or for sparse bins its first bin.
  std::uint32_t n_bins;
  std::uint32_t bin;
  std::uint32_t left_and_flags;  ///< 0 until the node is split.
};

/// A node's share of a shard's list of rows. A left child fills its parent's share from the front,
/// and a right child from the back.
struct alignas(8) RowRange {
  std::uint32_t begin;
  std::uint32_t end;
};

struct ShardView {
  BinsView bins;
  std::size_t offset;  ///< Of its rows in the device's per-row arrays.
  std::uint32_t n_rows;
};

struct alignas(16) SortedCategory {
  double key;
  std::uint64_t category;  ///< nvcc would copy the padding of a narrower one byte by byte.

  SHARDWOOD_HD bool operator<(SortedCategory const& other) const {
    return static_cast<bool>(int{key < other.key} |
                             (int{key == other.key} & int{category < other.category}));
  }
};

/// A device's gradients for one tree.
struct GradientView {
  GradientPair const* pairs;
  std::size_t pitch;  ///< From one target to the next.
  std::uint32_t n_targets;

  [[nodiscard]] SHARDWOOD_HD GradientPair const* Of(std::uint32_t target) const {
    return pairs + target * pitch;
  }
};

constexpr std::uint32_t kMarksPerWord = 32;

/// A bin's bit within its word of marks.
SHARDWOOD_HD inline std::uint32_t MarkOf(std::uint32_t bin) { return 1U << bin % kMarksPerWord; }

struct TreeView {
  SplitParams params;
  bool has_monotone;
  bool is_sampled;  ///< Many rows have no gradient, and are worth leaving out of the lists.
  RandomKey key;

  BinFormat format;
  std::uint32_t n_features;
  std::uint32_t n_bins;
  std::uint32_t table_features;  ///< From `FeaturesPerTable`.
  std::uint32_t n_sorted;        ///< The bins of all `kPartition` features.
  Feature const* features;
  float const* feature_weights;         ///< Null if all alike.
  std::uint32_t const* feature_groups;  ///< [feature][word]. Null without interaction constraints.
  std::uint32_t first_searched;         ///< This device searches these features for splits.
  std::uint32_t n_searched;

  std::uint32_t n_shards;
  std::uint32_t range_pitch;  ///< The device's shards, even where this views only one of them.
  std::uint32_t most_rows;    ///< Of one shard.
  ShardView const* shards;
  GradientView gradients;
  std::uint32_t* positions;  ///< Each row's node.
  std::uint32_t* lists;

  Scale* scales;  ///< [target]
  Records nodes;
  Rule* rules;       ///< [node]
  RowRange* ranges;  ///< [node][shard]
  /// [slot][target][bin, and then the root's total]. Once searched, a feature's bins hold their
  /// running sums. Those subtract just as the bins do.
  Sum* histograms;
  std::uint32_t* marks;  ///< [slot][word]. Null unless the histograms are those of marks.h.

  // For each node of the current step.
  Candidate* candidates;       ///< [node][feature]
  std::uint64_t* column_keys;  ///< [node][feature]. Null without column sampling.
  SortedCategory* sorted;      ///< [node][sorted bin]
  Sum* sorted_sums;            ///< [node][target][sorted bin]

  [[nodiscard]] SHARDWOOD_HD std::size_t TargetSize() const { return std::size_t{n_bins} + 1; }
  [[nodiscard]] SHARDWOOD_HD std::size_t SlotSize() const { return TargetSize() * nodes.n_targets; }
  [[nodiscard]] SHARDWOOD_HD Sum* Histogram(std::uint32_t slot, std::uint32_t target = 0) const {
    return histograms + slot * SlotSize() + target * TargetSize();
  }
  [[nodiscard]] SHARDWOOD_HD std::size_t MarkWords() const {
    return DivRoundUp(SlotSize(), kMarksPerWord);
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t* Marks(std::uint32_t slot) const {
    return marks + slot * MarkWords();
  }
  [[nodiscard]] SHARDWOOD_HD RowRange& Range(std::uint32_t node, std::uint32_t shard) const {
    return ranges[std::size_t{node} * range_pitch + shard];
  }
};

}  // namespace shardwood

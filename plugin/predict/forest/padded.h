// The padded format: the quickest for many rows, if the trees are shallow.
//
// Every tree is padded to a complete binary tree of the same depth. It is stored as an array in
// which node i has the children 2i and 2i + 1, so a node needs no links and a walk no test for its
// end.
//
// Thresholds and values become small integers. A threshold is replaced by its position among the
// sorted thresholds of its feature. A value is replaced by its bin: the number of those thresholds
// that are less than or equal to it. The value goes right exactly if its bin is greater than the
// position, so no split changes, and a node takes only 4 bytes. These bins come from the model
// alone and have nothing to do with the bins of training.
//
// A category's bin follows from its code, and a categorical split looks that bin up in a bit set.
// In a forest with such splits, every step does both tests, so that no walk has to branch: a
// numeric split has an empty set, and a categorical one a position that no bin exceeds.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "predict/forest/replicas.h"
#include "predict/forest/walk.h"

namespace shardwood::predict {

constexpr std::uint32_t kMaxPaddedDepth = 10;
/// The bins of this many rows are stored together, as a tile. On a GPU it is [used feature][row]
/// words.
constexpr std::uint32_t kTileRows = 32;
/// A row walks this many trees at once. They form a bundle, and all belong to the same output.
constexpr std::uint32_t kBundleTrees = 4;
/// No bin is greater than this, and every threshold's position is less. So a value with this bin
/// goes right at every real split, and every value goes left at a split with this position.
constexpr std::uint32_t kTopBin = 0x7FFF;

/// The bins of a categorical feature: a missing value, a value that is in no set, and the codes.
/// Those start with a set's second word, so that the model's sets are copied unchanged.
constexpr std::uint32_t kMissingCategoryBin = 0;
constexpr std::uint32_t kOtherCategoryBin = 1;
constexpr std::uint32_t kFirstCategoryBin = 32;

/// `2 * bits + (a < b)`. Compilers need four instructions for it on x86, where two are enough.
template <typename Bits>
Bits AppendIsLess(Bits bits, std::uint16_t a, std::uint16_t b) {
#ifdef __x86_64__
  asm("cmpw %2, %1\n\tadc %0, %0" : "+r"(bits) : "rm"(a), "r"(b) : "cc");
  return bits;
#else
  return 2 * bits + (a < b);
#endif
}

/// A feature that the trees split on. One with both kinds of split counts as two.
struct UsedFeature {
  std::uint32_t feature;
  std::uint32_t first_threshold;  ///< Where its sorted thresholds are in `thresholds`.
  std::uint32_t n_thresholds;
  std::uint32_t n_codes;  ///< How many category codes its longest set covers.

  [[nodiscard]] SHARDWOOD_HD bool IsCategorical() const { return n_thresholds == 0; }
};

/// Pointers to the arrays of a `PaddedForest` in one device's memory, and the steps of a walk.
struct PaddedView {
  using HalfWord [[gnu::may_alias]] = std::uint16_t;

  /// [tree][TreeWords()]. A tree is one spare word, then its splits, then its leaves. With `sets`,
  /// there follow one unused word and each split's offset into those. For a GPU, the spare word of
  /// every other tree holds a copy of the next tree's root.
  /// - A split has its threshold's position in the high 16 bits. The low 16 bits are the byte
  ///   offset of the bin to compare it with, counted from the row's first word in its tile.
  /// - A leaf is the bits of a float: its value times the tree's weight. With `leaf_vectors`, it is
  ///   an offset into those.
  std::uint32_t const* words;
  std::uint32_t const* bundle_outputs;  ///< The output that each bundle adds to, if it is scalar.
  UsedFeature const* features;
  float const* thresholds;
  /// For each split, a bit for each bin that goes right, the top bit first. Null if no split is
  /// categorical.
  std::uint32_t const* sets;
  /// [leaf][output], times the trees' weights. Null if the leaves are scalar.
  float const* leaf_vectors;
  std::uint32_t n_bundles;
  std::uint32_t n_used;  ///< The size of `features`.
  std::uint32_t n_outputs;
  std::uint32_t depth;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t TreeWords() const {
    return (sets != nullptr ? 3U : 2U) << depth;
  }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t BundleWords() const {
    return kBundleTrees * TreeWords();
  }

  /// Its splits read only the low half of the word, and have a bit for missing values in their
  /// sets.
  [[nodiscard]] SHARDWOOD_HD static std::uint32_t CategoryBin(UsedFeature const& used,
                                                              float value) {
    if (value >= 0 && value < static_cast<float>(used.n_codes)) {
      return kFirstCategoryBin + static_cast<std::uint32_t>(value);
    }
    return IsNan(value) ? kMissingCategoryBin : kOtherCategoryBin;
  }

  /// Finds the bins of `kCount` values of one feature, and writes one word for each.
  ///
  /// A word holds the bin twice. The low half is for splits that send missing values left, and is 0
  /// if the value is missing. The high half is for the other splits, and is then `kTopBin`. Each
  /// split reads the half that suits it, so a walk never tests for missing values.
  template <std::size_t kCount>
  SHARDWOOD_HD void FindBins(UsedFeature const& used, float const* values,
                             std::uint32_t* out) const {
    if (used.IsCategorical()) {
      for (std::size_t i = 0; i < kCount; ++i) out[i] = CategoryBin(used, values[i]);
      return;
    }
    auto const* sorted = thresholds + used.first_threshold;
    std::uint32_t bins[kCount] = {};
    // Binary searches without branches, interleaved so that their loads overlap. A NaN fails every
    // comparison, and so ends in bin 0.
    for (auto size = used.n_thresholds; size > 1; size -= size / 2) {
      for (std::size_t i = 0; i < kCount; ++i) {
        auto const further = bins[i] + size / 2;
        bins[i] = sorted[std::size_t{further} - 1] <= values[i] ? further : bins[i];
      }
    }
    for (std::size_t i = 0; i < kCount; ++i) {
      auto const bin = bins[i] + (sorted[bins[i]] <= values[i]);
      out[i] = bin | Select(MaskOf(IsNan(values[i])), kTopBin, bin) << 16;
    }
  }

  [[nodiscard]] SHARDWOOD_HD static std::uint16_t BinAt(void const* bins,
                                                        std::uint32_t byte_offset) {
    return *reinterpret_cast<HalfWord const*>(static_cast<char const*>(bins) + byte_offset);
  }

  /// A word whose top bit says whether `bin` is in the set of the split `node`.
  [[nodiscard]] SHARDWOOD_HD std::uint32_t SetBits(std::uint32_t const* tree, std::size_t node,
                                                   std::uint32_t bin) const {
    return sets[(tree + (2U << depth))[node] + bin / 32] << bin % 32;
  }

  /// The child of the split `node` of `tree` that a row goes to. `bins` points to the row's first
  /// word in its tile. `kSets` says whether the forest has `sets`.
  template <bool kSets, typename Index>
  [[nodiscard]] SHARDWOOD_HD Index Child(std::uint32_t const* tree, Index node,
                                         void const* bins) const {
#ifdef __CUDA_ARCH__
    return ChildOf<kSets>(tree[node], tree, node, bins);
#else
    // A CPU loads the two halves of the split more quickly than it takes them apart.
    auto const* const halves = reinterpret_cast<HalfWord const*>(tree);
    auto const bin = BinAt(bins, halves[2 * node]);
    auto const in_set = kSets ? SetBits(tree, node, bin) >> 31 : 0;
    return AppendIsLess(node, (halves + 1)[2 * node], bin) + in_set;
#endif
  }

#ifdef __CUDACC__
  /// The same on a GPU, given the node's word.
  template <bool kSets>
  [[nodiscard]] __device__ std::uint32_t ChildOf(std::uint32_t split, std::uint32_t const* tree,
                                                 std::uint32_t node, void const* bins) const {
    std::uint32_t const bin = BinAt(bins, split & 0xFFFF);
    // The difference is negative exactly if the bin is greater than the threshold's position,
    // whatever the low half of `split` holds. Its sign bit therefore selects the right child.
    auto sign = split - (bin << 16);
    if constexpr (kSets) sign |= SetBits(tree, node, bin);
    return __funnelshift_l(sign, node, 1);  // 2 * node + (sign >> 31)
  }
#endif

  /// The leaves that one row reaches in the trees at `bundle`.
  template <bool kSets>
  [[nodiscard]] SHARDWOOD_HD std::array<std::uint32_t, kBundleTrees> FindLeaves(
      std::uint32_t const* bundle, void const* bins) const {
    auto const tree_words = (kSets ? 3U : 2U) << depth;
    std::array<std::uint32_t, kBundleTrees> at;
#ifdef __CUDA_ARCH__
    // One load brings the roots of two trees.
    for (std::uint32_t walk = 0; walk < kBundleTrees; walk += 2) {
      auto const roots = *reinterpret_cast<uint2 const*>(bundle + walk * tree_words);
      at[walk] = ChildOf<kSets>(roots.y, bundle + walk * tree_words, 1U, bins);
      at[walk + 1] = ChildOf<kSets>(roots.x, bundle + (walk + 1) * tree_words, 1U, bins);
    }
    constexpr std::uint32_t kLevelsDone = 1;
#else
    at.fill(1);
    constexpr std::uint32_t kLevelsDone = 0;
#endif
    for (auto level = kLevelsDone; level < depth; ++level) {
      for (std::uint32_t walk = 0; walk < kBundleTrees; ++walk) {
        at[walk] = Child<kSets>(bundle + walk * tree_words, at[walk], bins);
      }
    }
    for (std::uint32_t walk = 0; walk < kBundleTrees; ++walk) {
      at[walk] = (bundle + walk * tree_words)[at[walk]];
    }
    return at;
  }

  /// Adds a leaf to a row's margin. With `kVectors`, which says whether the forest has
  /// `leaf_vectors`, adds it to all the row's margins, which are `kStride` floats apart.
  template <bool kVectors, std::uint32_t kStride = 1>
  SHARDWOOD_HD void AddLeaf(std::uint32_t leaf, float* __restrict margins) const {
    if constexpr (kVectors) {
      auto const* const values = leaf_vectors + leaf;
      for (std::size_t k = 0; k < n_outputs; ++k) margins[k * kStride] += values[k];
    } else {
      *margins += std::bit_cast<float>(leaf);
    }
  }

  /// Calls `work(sets, vectors)` with this forest's kind as two `std::bool_constant`s.
  template <typename Work>
  auto Dispatch(Work const& work) const {
    auto const with = [&](auto has_sets) {
      return leaf_vectors != nullptr ? work(has_sets, std::true_type{})
                                     : work(has_sets, std::false_type{});
    };
    return sets != nullptr ? with(std::true_type{}) : with(std::false_type{});
  }
};

/// A range of trees in the padded format. It does not change once made.
class PaddedForest {
 public:
  /// Null if this format cannot hold the trees, or would be no quicker than the linked one.
  static std::unique_ptr<PaddedForest> Make(Forest const& forest, TreeRange const& range);

  /// `stream` must be current.
  [[nodiscard]] PaddedView On(Stream& stream) const;

 private:
  /// Where a tree's items start in `sets_` and `leaf_vectors_`.
  struct Offsets {
    std::size_t set;
    std::size_t leaf_vector;
  };

  /// Fills `features_` and `thresholds_`. Returns false if there are more features, or more bins on
  /// one feature, than the 16-bit fields of a split can address.
  bool CollectFeatures(Forest const& forest, TreeRange const& range);
  [[nodiscard]] UsedFeature const& FeatureOf(Node const& split) const;
  /// Makes room in `sets_` and `leaf_vectors_`, and returns each tree's offsets. Returns none if
  /// they would be too large.
  std::vector<Offsets> ReserveSetsAndVectors(Forest const& forest, TreeRange const& range);
  /// Writes the nodes of `tree` to `words`, which must already be filled with padding.
  void Pad(Forest const& forest, std::uint32_t tree, float weight, Offsets next,
           std::uint32_t* words);

  std::uint32_t n_outputs_ = 0;
  std::uint32_t depth_ = 0;
  ReplicatedVector<std::uint32_t> words_;
  std::vector<std::uint32_t> cpu_words_;  ///< The same, for the tiles of padded_cpu.h.
  ReplicatedVector<std::uint32_t> bundle_outputs_;
  ReplicatedVector<UsedFeature> features_;
  ReplicatedVector<float> thresholds_;
  ReplicatedVector<std::uint32_t> sets_;
  ReplicatedVector<float> leaf_vectors_;
};

/// Queues adding the trees to `margins`, which is [row][output]. `stream` must be current. On a GPU
/// it returns false, and does nothing, if there is too little shared memory or there are too few
/// rows.
bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins);

namespace gpu {
bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins);
}  // namespace gpu

}  // namespace shardwood::predict

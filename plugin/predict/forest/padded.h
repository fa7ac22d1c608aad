// The padded layout: the quickest for many rows, if the trees are numeric, scalar and shallow.
//
// Every tree is a complete array of one depth, in which node i has the children 2i and 2i + 1. A
// threshold is replaced by its place among the feature's sorted thresholds, and a value by how many
// of those it reaches. That decides every split exactly as before, with 4 bytes a node.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "predict/forest/mirror.h"
#include "predict/forest/walk.h"

namespace shardwood::predict {

/// Rows are ranked into tiles of [slot][row] words. A slot stands for a feature that the trees use.
constexpr std::uint32_t kTileRows = 32;
/// Trees are walked in groups, whose members belong to one output.
constexpr std::uint32_t kGroupTrees = 4;
/// No threshold has this place, and only a missing value has this rank.
constexpr std::uint32_t kTopRank = 0x7FFF;

struct Slot {
  std::uint32_t feature;
  std::uint32_t first_threshold;
  std::uint32_t n_thresholds;
};

struct PaddedView {
  /// [tree][2 << depth]: an unused word, the splits, and the bits of the weighted leaves. A split
  /// has its threshold's place in the high half, and its rank's byte in a tile in the low half.
  std::uint32_t const* words;
  std::uint32_t const* group_outputs;
  Slot const* slots;
  float const* thresholds;
  std::uint32_t n_groups;
  std::uint32_t n_slots;
  std::uint32_t n_outputs;
  std::uint32_t depth;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t TreeWords() const { return 2U << depth; }
  [[nodiscard]] SHARDWOOD_HD std::uint32_t GroupWords() const { return kGroupTrees * TreeWords(); }

  /// Writes a word for each of `kCount` values: the rank for splits that send missing values left,
  /// and above it the one for the others. The searches take turns, as walks do.
  template <std::size_t kCount>
  SHARDWOOD_HD void Rank(Slot const& slot, float const* values, std::uint32_t* out) const {
    auto const* own = thresholds + slot.first_threshold;
    std::uint32_t ranks[kCount] = {};
    for (auto size = slot.n_thresholds; size > 1; size -= size / 2) {
      for (std::size_t i = 0; i < kCount; ++i) {
        ranks[i] += MaskOf(own[ranks[i] + size / 2 - 1] <= values[i]) & size / 2;
      }
    }
    for (std::size_t i = 0; i < kCount; ++i) {
      auto const rank = ranks[i] + (own[ranks[i]] <= values[i]);
      out[i] = rank | Pick(MaskOf(IsNan(values[i])), kTopRank, rank) << 16;
    }
  }

  /// One step down `tree`. `ranks` points to the row's word in a tile's first slot.
  [[nodiscard]] SHARDWOOD_HD static std::uint32_t Child(std::uint32_t const* tree,
                                                        std::uint32_t place,
                                                        std::uint32_t const* ranks) {
    using Half [[gnu::may_alias]] = std::uint16_t;
    auto const split = tree[place];
    std::uint32_t const rank =
        *reinterpret_cast<Half const*>(reinterpret_cast<char const*>(ranks) + (split & 0xFFFF));
    return 2 * place + ((split - (rank << 16)) >> 31);
  }

  /// Adds the group at `group` to one row's `margin`.
  [[nodiscard]] SHARDWOOD_HD float AddGroup(std::uint32_t const* group, std::uint32_t const* ranks,
                                            float margin) const {
    std::uint32_t places[kGroupTrees];
    for (auto& place : places) place = 1;
    for (std::uint32_t level = 0; level < depth; ++level) {
      for (std::uint32_t way = 0; way < kGroupTrees; ++way) {
        places[way] = Child(group + way * TreeWords(), places[way], ranks);
      }
    }
    for (std::uint32_t way = 0; way < kGroupTrees; ++way) {
      margin += std::bit_cast<float>((group + way * TreeWords())[places[way]]);
    }
    return margin;
  }
};

class PaddedForest {
 public:
  /// Null if this layout cannot hold the trees, or would not pay off.
  static std::unique_ptr<PaddedForest> Make(Forest const& forest, TreeRange const& range);

  /// `stream` must be current.
  [[nodiscard]] PaddedView On(Stream& stream) const;

 private:
  /// Returns false if there are more slots or thresholds than a split can name.
  bool CollectThresholds(Forest const& forest, TreeRange const& range);
  void Pad(Forest const& forest, std::uint32_t tree, float weight, std::uint32_t* words) const;

  std::uint32_t n_outputs_ = 0;
  std::uint32_t depth_ = 0;
  Mirrored<std::uint32_t> words_;
  Mirrored<std::uint32_t> group_outputs_;
  Mirrored<Slot> slots_;
  Mirrored<float> thresholds_;
};

/// Queues adding the trees to `margins`, [row][output], on `stream`, which must be current.
/// Returns false, and does nothing, if a GPU has too little shared memory or too few rows for it.
bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins);

namespace gpu {
bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins);
}  // namespace gpu

}  // namespace shardwood::predict

// Occupancy bitmaps, for histograms of wide sparse data, in which most nodes touch few of the bins.
//
// Each slot has a bitmap with a bit for each bin. A bin whose bit is clear holds zero. Clearing,
// subtracting and searching visit only the occupied bins, so a node's cost follows its values and
// not the size of the histogram. Such a histogram keeps each bin's own sum, because prefix sums
// would occupy every bin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// The bitmap in which building the histogram of `node` must set bits, or null. The root needs
/// none, because all its bits are set beforehand.
SHARDWOOD_HD inline std::uint32_t* BitmapToUpdate(TreeView const& tree, std::uint32_t node) {
  return tree.occupancy != nullptr && node != kRoot ? tree.OccupancyBitmap(tree.nodes[node].slot)
                                                    : nullptr;
}

/// Iterates over the occupied bins in [begin, end), which must not be empty. `Next` returns `kEnd`
/// after the last.
template <bool kUpward = true>
class OccupiedBins {
 public:
  static constexpr std::uint32_t kEnd = UINT32_MAX;

  SHARDWOOD_HD OccupiedBins(std::uint32_t const* occupancy, std::uint32_t begin, std::uint32_t end)
      : occupancy_{occupancy},
        word_{(kUpward ? begin : end - 1) / kBinsPerWord},
        last_word_{(kUpward ? end - 1 : begin) / kBinsPerWord} {
    // These mask off the bits outside the range, in its lowest word and in its highest.
    auto const from_begin = ~0U << begin % kBinsPerWord;
    auto const to_end = ~0U >> (kBinsPerWord - 1 - (end - 1) % kBinsPerWord);
    last_bits_ = kUpward ? to_end : from_begin;
    bits_ = Load() & (kUpward ? from_begin : to_end);
  }

  SHARDWOOD_HD std::uint32_t Next() {
    while (bits_ == 0) {
      if (word_ == last_word_) return kEnd;
      word_ = kUpward ? word_ + 1 : word_ - 1;
      bits_ = Load();
    }
    auto const place = kUpward ? LowestBit(bits_) : HighestBit(bits_);
    bits_ ^= 1U << place;
    return word_ * kBinsPerWord + place;
  }

 private:
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Load() const {
    return occupancy_[word_] & (word_ == last_word_ ? last_bits_ : ~0U);
  }

  std::uint32_t const* occupancy_;
  std::uint32_t word_;
  std::uint32_t last_word_;
  std::uint32_t last_bits_;
  std::uint32_t bits_;
};

/// Queues zeroing the occupied bins and the bitmaps of `count` slots, from `first` on.
void ClearOccupiedBins(Stream& stream, TreeView const& tree, std::size_t first, std::size_t count);

/// Queues subtracting the built histograms of `batch` from their parents', which leaves those of
/// the derived nodes.
void SubtractOccupiedBins(Stream& stream, TreeView const& tree, SplitBatch batch);

}  // namespace shardwood

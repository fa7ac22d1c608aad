// Histograms of wide sparse data, in which most nodes touch few of the bins.
//
// Each bin has a bit, its mark, and an unmarked bin holds zero. Clearing, subtracting and searching
// visit only the marked bins, so a node costs what its values do. A marked histogram keeps its
// bins' own sums, since running sums would fill it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/state.h"

namespace shardwood {

/// The marks that building the histogram of `node` must set, or null. The root's are all set.
SHARDWOOD_HD inline std::uint32_t* MarksToSet(TreeView const& tree, std::uint32_t node) {
  return tree.marks != nullptr && node != kRoot ? tree.Marks(tree.nodes[node].slot) : nullptr;
}

/// Yields the marked bins in [begin, end), which is not empty.
template <bool kUpward = true>
class MarkedBins {
 public:
  static constexpr std::uint32_t kEnd = UINT32_MAX;

  SHARDWOOD_HD MarkedBins(std::uint32_t const* marks, std::uint32_t begin, std::uint32_t end)
      : marks_{marks},
        word_{(kUpward ? begin : end - 1) / kMarksPerWord},
        last_word_{(kUpward ? end - 1 : begin) / kMarksPerWord} {
    auto const from_begin = ~0U << begin % kMarksPerWord;
    auto const to_end = ~0U >> (kMarksPerWord - 1 - (end - 1) % kMarksPerWord);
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
    return word_ * kMarksPerWord + place;
  }

 private:
  [[nodiscard]] SHARDWOOD_HD std::uint32_t Load() const {
    return marks_[word_] & (word_ == last_word_ ? last_bits_ : ~0U);
  }

  std::uint32_t const* marks_;
  std::uint32_t word_;
  std::uint32_t last_word_;
  std::uint32_t last_bits_;
  std::uint32_t bits_;
};

/// Queues zeroing the marked bins of `count` slots from `first` on, and their marks.
void ClearMarked(Stream& stream, TreeView const& tree, std::size_t first, std::size_t count);

/// `SearchFeatures`, for marked histograms.
void SearchMarked(Stream& stream, TreeView const& tree, Jobs jobs);

}  // namespace shardwood

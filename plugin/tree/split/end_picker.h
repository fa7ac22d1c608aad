// How the CPU picks out both ends of one feature's categories at one node, in one pass.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tree/grow/tree_view.h"

namespace shardwood {

/// A category with no rows at the node has the key 0. Those are nearly all of them if the codes are
/// large or the node is small. They come in order, so only the first and the last few are kept.
class EndPicker {
 public:
  /// The calling thread's own, which keeps its memory from one feature to the next.
  static EndPicker& OfThread();

  /// Begins a feature. Each end gets `n_kept` categories. That is at least 1, and at most all.
  void Start(std::size_t n_kept);

  /// The categories must come in rising order of their codes.
  void Add(SortedCategory category) {
    if (category.key != 0 || n_zeros_++ < n_kept_) {
      candidates_.push_back(category);
    } else if (last_zeros_.size() < n_kept_) {
      last_zeros_.push_back(category);
    } else {
      last_zeros_[oldest_] = category;
      oldest_ = oldest_ + 1 == n_kept_ ? 0 : oldest_ + 1;
    }
  }

  /// Writes each end, from its outermost category inwards.
  void Finish(SortedCategory* low, SortedCategory* high);

 private:
  /// Puts both ends of the candidates in order, or gives up and returns false. Keys that are spread
  /// fairly evenly need few comparisons, whose outcomes the CPU cannot predict.
  bool SortEndsByBuckets();
  void SortEndsByComparing();

  std::size_t n_kept_ = 0;
  std::size_t n_zeros_ = 0;
  std::vector<SortedCategory> candidates_;
  std::vector<SortedCategory> last_zeros_;  ///< A ring.
  std::size_t oldest_ = 0;
  std::vector<SortedCategory> by_bucket_;
  std::vector<std::uint32_t> bucket_ends_;
};

}  // namespace shardwood

#include "tree/split/end_picker.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <span>

#include "runtime/stats.h"

namespace shardwood {
namespace {

/// An insertion sort. It gives up and returns false if the items are too far from their places.
bool SortNearlySorted(std::span<SortedCategory> items) {
  constexpr std::size_t kMovesPerItem = 16;
  std::size_t n_moves = 0;
  for (std::size_t i = 1; i < items.size(); ++i) {
    auto const item = items[i];
    auto place = i;
    for (; place > 0 && item < items[place - 1]; --place) items[place] = items[place - 1];
    items[place] = item;
    n_moves += i - place;
    if (n_moves > kMovesPerItem * items.size()) return false;
  }
  return true;
}

}  // namespace

EndPicker& EndPicker::OfThread() {
  thread_local EndPicker picker;
  return picker;
}

void EndPicker::Start(std::size_t n_kept) {
  n_kept_ = n_kept;
  n_zeros_ = 0;
  oldest_ = 0;
  candidates_.clear();
  last_zeros_.clear();
}

bool EndPicker::SortEndsByBuckets() {
  auto const size = candidates_.size();
  auto lowest = candidates_.front().key;
  auto highest = lowest;
  for (auto const& candidate : candidates_) {
    lowest = std::min(lowest, candidate.key);
    highest = std::max(highest, candidate.key);
  }
  // Buckets of equal width, as many as there are candidates and one more for the highest key.
  auto const per_unit = static_cast<double>(size) / (highest - lowest);
  if (!std::isnormal(per_unit)) return false;
  auto const bucket_of = [&](SortedCategory const& candidate) {
    return static_cast<std::uint32_t>((candidate.key - lowest) * per_unit);
  };
  bucket_ends_.assign(size + 2, 0);
  for (auto const& candidate : candidates_) ++bucket_ends_[bucket_of(candidate) + 1];
  std::partial_sum(bucket_ends_.begin(), bucket_ends_.end(), bucket_ends_.begin());
  // Each entry is now its bucket's start, and moves on to its end as the bucket fills.
  by_bucket_.resize(size);
  for (auto const& candidate : candidates_) {
    by_bucket_[bucket_ends_[bucket_of(candidate)]++] = candidate;
  }
  candidates_.swap(by_bucket_);

  // The buckets between the two ends may stay as they are.
  std::span const all{candidates_};
  std::size_t const low_end = bucket_ends_[bucket_of(all[n_kept_ - 1])];
  auto const high_bucket = bucket_of(all[size - n_kept_]);
  std::size_t const high_begin = high_bucket == 0 ? 0 : bucket_ends_[high_bucket - 1];
  return SortNearlySorted(all.first(low_end)) &&
         SortNearlySorted(all.subspan(std::max(low_end, high_begin)));
}

void EndPicker::SortEndsByComparing() {
  auto& all = candidates_;
  auto const n_kept = static_cast<std::ptrdiff_t>(n_kept_);
  if (std::ssize(all) > 3 * n_kept) {
    std::nth_element(all.begin(), all.begin() + n_kept, all.end());
    std::nth_element(all.begin() + n_kept, all.end() - n_kept, all.end());
    all.erase(all.begin() + n_kept, all.end() - n_kept);
  }
  std::sort(all.begin(), all.end());
}

void EndPicker::Finish(SortedCategory* low, SortedCategory* high) {
  AddStat(Stat::kCpuCategoriesSorted,
          static_cast<std::int64_t>(candidates_.size() - std::min(n_zeros_, n_kept_)));
  std::rotate_copy(last_zeros_.begin(), last_zeros_.begin() + static_cast<std::ptrdiff_t>(oldest_),
                   last_zeros_.end(), std::back_inserter(candidates_));
  if (!SortEndsByBuckets()) SortEndsByComparing();
  std::copy_n(candidates_.begin(), n_kept_, low);
  std::copy_n(candidates_.rbegin(), n_kept_, high);
}

}  // namespace shardwood

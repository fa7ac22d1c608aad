#include "tree/split/end_picker.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "runtime/stats.h"

namespace shardwood {

void EndPicker::Finish(SortedCategory* low, SortedCategory* high) {
  auto& all = candidates_;
  AddStat(Stat::kCpuCategoriesSorted,
          static_cast<std::int64_t>(all.size() - std::min(n_zeros_, n_kept_)));
  all.insert(all.end(), last_zeros_.begin(), last_zeros_.end());
  auto const n_kept = static_cast<std::ptrdiff_t>(n_kept_);
  if (std::ssize(all) > 3 * n_kept) {
    std::nth_element(all.begin(), all.begin() + n_kept, all.end());
    std::nth_element(all.begin() + n_kept, all.end() - n_kept, all.end());
    all.erase(all.begin() + n_kept, all.end() - n_kept);
  }
  std::sort(all.begin(), all.end());
  std::copy_n(all.begin(), n_kept, low);
  std::copy_n(all.rbegin(), n_kept, high);
}

}  // namespace shardwood

#include "tree/split/sort_categories.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "runtime/stats.h"

namespace shardwood {

void SortCategoriesOnCpu(std::span<SortedCategory> categories) {
  auto const has_key = [](SortedCategory const& each) { return each.key != 0; };
  std::vector<SortedCategory> keyed;
  std::ranges::copy_if(categories, std::back_inserter(keyed), has_key);
  AddStat(Stat::kCpuCategoriesSorted, std::ssize(keyed));
  std::sort(keyed.begin(), keyed.end());
  auto const positive =
      std::ranges::partition_point(keyed, [](SortedCategory const& each) { return each.key < 0; });

  auto const n_negative = positive - keyed.begin();
  auto const zeros_end = std::remove_if(categories.begin(), categories.end(), has_key);
  std::shift_right(categories.begin(), zeros_end + n_negative, n_negative);
  std::copy(keyed.begin(), positive, categories.begin());
  std::copy(positive, keyed.end(), zeros_end + n_negative);
}

}  // namespace shardwood

#include "tree/split/sort_categories.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

namespace shardwood {
namespace {

TEST(SortCategories, GivesTheOrderOfAPlainSortForEveryShortList) {
  constexpr std::array kKeys{-2.0, -1.0, -0.0, 0.0, 1.0, 2.0};
  std::size_t n_lists = 1;
  for (std::uint64_t size = 0; size <= 5; ++size, n_lists *= kKeys.size()) {
    for (std::size_t list = 0; list < n_lists; ++list) {
      std::vector<SortedCategory> ours;
      for (auto digits = list; ours.size() < size; digits /= kKeys.size()) {
        ours.push_back({kKeys.at(digits % kKeys.size()), ours.size()});
      }
      auto expected = ours;
      std::sort(expected.begin(), expected.end());
      SortCategoriesOnCpu(ours);
      ASSERT_TRUE(std::ranges::equal(ours, expected, {}, &SortedCategory::category,
                                     &SortedCategory::category))
          << "list " << list << " of size " << size;
    }
  }
}

}  // namespace
}  // namespace shardwood

#include "tree/split/end_picker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

namespace shardwood {
namespace {

TEST(EndPicker, GivesTheEndsOfAPlainSortForEveryShortList) {
  constexpr std::array kKeys{-2.0, -1.0, -0.0, 0.0, 1.0, 2.0};
  std::size_t n_lists = 1;
  for (std::uint64_t size = 0; size <= 5; ++size, n_lists *= kKeys.size()) {
    for (std::size_t list = 0; list < n_lists; ++list) {
      std::vector<SortedCategory> all;
      for (auto digits = list; all.size() < size; digits /= kKeys.size()) {
        all.push_back({kKeys.at(digits % kKeys.size()), all.size()});
      }
      auto sorted = all;
      std::sort(sorted.begin(), sorted.end());
      for (std::size_t n_kept = 1; n_kept <= size; ++n_kept) {
        EndPicker picker{n_kept};
        for (auto const category : all) picker.Add(category);
        std::vector<SortedCategory> low(n_kept);
        std::vector<SortedCategory> high(n_kept);
        picker.Finish(low.data(), high.data());
        for (std::size_t i = 0; i < n_kept; ++i) {
          ASSERT_EQ(low[i].category, sorted[i].category) << list << " of size " << size;
          ASSERT_EQ(high[i].category, sorted[size - 1 - i].category) << list << " of size " << size;
        }
      }
    }
  }
}

}  // namespace
}  // namespace shardwood

#include "tree/split/end_picker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace shardwood {
namespace {

testing::AssertionResult GivesTheEndsOfAPlainSort(EndPicker& picker,
                                                  std::vector<double> const& keys,
                                                  std::size_t n_kept) {
  std::vector<SortedCategory> sorted;
  picker.Start(n_kept);
  for (auto const key : keys) picker.Add(sorted.emplace_back(SortedCategory{key, sorted.size()}));
  std::sort(sorted.begin(), sorted.end());
  std::vector<SortedCategory> low(n_kept);
  std::vector<SortedCategory> high(n_kept);
  picker.Finish(low.data(), high.data());
  for (std::size_t i = 0; i < n_kept; ++i) {
    if (low[i].category != sorted[i].category ||
        high[i].category != sorted[keys.size() - 1 - i].category) {
      return testing::AssertionFailure()
             << "place " << i << " of " << n_kept << " for " << testing::PrintToString(keys);
    }
  }
  return testing::AssertionSuccess();
}

TEST(EndPicker, GivesTheEndsOfAPlainSortForEveryShortList) {
  constexpr std::array kKeys{-2.0, -1.0, -0.0, 0.0, 1.0, 2.0};
  EndPicker picker;
  std::size_t n_lists = 1;
  for (std::size_t size = 0; size <= 5; ++size, n_lists *= kKeys.size()) {
    for (std::size_t list = 0; list < n_lists; ++list) {
      std::vector<double> keys;
      for (auto digits = list; keys.size() < size; digits /= kKeys.size()) {
        keys.push_back(kKeys.at(digits % kKeys.size()));
      }
      for (std::size_t n_kept = 1; n_kept <= size; ++n_kept) {
        ASSERT_TRUE(GivesTheEndsOfAPlainSort(picker, keys, n_kept));
      }
    }
  }
}

TEST(EndPicker, GivesTheEndsOfAPlainSortHoweverTheKeysAreSpread) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kUnits{1.0, Limits::denorm_min(), Limits::max() / 4};
  constexpr std::array kOutliers{0.0, 1e6, -1e30, Limits::infinity(), -Limits::infinity()};
  std::mt19937 random{0};
  std::normal_distribution<double> normal;
  EndPicker picker;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<double> keys(1 + random() % 600);
    auto const unit = kUnits.at(trial % kUnits.size());
    bool const has_ties = random() % 2 == 0;
    auto const zeros_in_four = random() % 4;
    for (auto& key : keys) {
      auto const value = has_ties ? std::round(normal(random)) : normal(random);
      key = random() % 4 < zeros_in_four ? 0 : unit * value;
    }
    keys[random() % keys.size()] = kOutliers.at(trial % kOutliers.size());
    ASSERT_TRUE(GivesTheEndsOfAPlainSort(picker, keys, 1 + random() % keys.size()));
  }
}

}  // namespace
}  // namespace shardwood

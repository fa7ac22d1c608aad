// Turns a data frame's category codes into those of the same names in a model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardwood::api {

struct Recoding {
  std::vector<std::int32_t> starts;  ///< Each column's first entry in `codes`. Empty: no change.
  std::vector<std::int32_t> codes;

  [[nodiscard]] bool HasCategories(std::size_t column) const {
    return !starts.empty() && starts[column + 1] > starts[column];
  }

  [[nodiscard]] float operator()(std::size_t column, float value) const {
    if (starts.empty() || !(value >= 0)) return value;
    auto const n_codes = static_cast<float>(starts[column + 1] - starts[column]);
    return value < n_codes ? static_cast<float>(codes[starts[column] + static_cast<int>(value)])
                           : value;
  }

  [[nodiscard]] bool ChangesSomeCode() const {
    for (std::size_t column = 0; column + 1 < starts.size(); ++column) {
      for (auto i = starts[column]; i < starts[column + 1]; ++i) {
        if (codes[i] != i - starts[column]) return true;
      }
    }
    return false;
  }
};

}  // namespace shardwood::api

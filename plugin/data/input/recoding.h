// Turns the category codes of some data into the codes that a model has for the same names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/portable.h"

namespace shardwood {

/// The rule itself, on a `Recoding`'s two arrays in host or device memory.
struct RecodingView {
  std::int32_t const* starts;  ///< Null: nothing changes.
  std::int32_t const* codes;

  /// A value that is no code of `column`, such as NaN or any value of a numeric column, stays.
  [[nodiscard]] SHARDWOOD_HD float operator()(std::size_t column, float value) const {
    if (starts == nullptr || !(value >= 0)) return value;
    auto const n_codes = static_cast<float>(starts[column + 1] - starts[column]);
    return value < n_codes ? static_cast<float>(codes[starts[column] + static_cast<int>(value)])
                           : value;
  }
};

/// Code c of a column becomes `codes[starts[column] + c]`. An empty recoding changes nothing.
struct Recoding {
  std::vector<std::int32_t> starts;  ///< Each column's first entry in `codes`, and then the end.
  std::vector<std::int32_t> codes;

  [[nodiscard]] bool Empty() const { return starts.empty(); }
  [[nodiscard]] bool HasCategories(std::size_t column) const {
    return !Empty() && starts[column + 1] > starts[column];
  }

  [[nodiscard]] float operator()(std::size_t column, float value) const {
    return RecodingView{Empty() ? nullptr : starts.data(), codes.data()}(column, value);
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

}  // namespace shardwood

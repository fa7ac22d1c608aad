// The source of a slice of a ShardedDMatrix that has only bins, or sparse values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/input/source.h"

namespace shardwood {

/// A copy, in host memory, of some rows of `all`. `rows` may list them in any order, and may repeat
/// them.
class SelectedRows final : public RowSource {
 public:
  SelectedRows(RowSource const& all, std::vector<std::uint8_t> categorical,
               std::span<std::uint64_t const> rows);

  [[nodiscard]] std::size_t Rows() const override { return offsets_.size() - 1; }
  [[nodiscard]] std::size_t Columns() const override { return categorical_.size(); }
  [[nodiscard]] std::size_t Values() const override { return entries_.size(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override { return categorical_; }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override {
    if (Rows() > 0) visit({0, offsets_, entries_.data()});
  }

 private:
  std::vector<std::uint8_t> categorical_;
  std::vector<std::uint64_t> offsets_;
  std::vector<Entry> entries_;
};

}  // namespace shardwood

// The source from which a slice of a ShardedDMatrix is binned.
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
  SelectedRows(RowSource const& all, std::span<std::uint64_t const> rows);

  [[nodiscard]] std::size_t Rows() const override { return offsets_.size() - 1; }
  [[nodiscard]] std::size_t Columns() const override { return all_.Columns(); }
  [[nodiscard]] std::size_t Values() const override { return entries_.size(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override {
    return all_.DecodedFrom()->categorical;
  }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override {
    if (Rows() > 0) visit({0, offsets_, entries_.data()});
  }

 private:
  RowSource const& all_;
  std::vector<std::uint64_t> offsets_;
  std::vector<Entry> entries_;
};

}  // namespace shardwood

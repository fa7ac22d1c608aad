#include "data/input/selected_rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardwood {

SelectedRows::SelectedRows(RowSource const& all, std::vector<std::uint8_t> categorical,
                           std::span<std::uint64_t const> rows)
    : categorical_{std::move(categorical)}, offsets_(rows.size() + 1) {
  // The pages come in row order, so go through the places in the slice in the order of their rows.
  std::vector<std::size_t> places(rows.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t place) { return rows[place]; });
  auto const for_each_row = [&](auto const& visit) {
    auto next = places.begin();
    all.ForEachPage([&](HostPage const& page) {
      for (; next != places.end() && rows[*next] < page.first_row + page.Rows(); ++next) {
        visit(*next, page.Row(rows[*next] - page.first_row));
      }
    });
  };
  // One pass counts the entries of each row, and a second copies them.
  for_each_row([&](std::size_t place, auto row) { offsets_[place + 1] = row.size(); });
  std::inclusive_scan(offsets_.begin(), offsets_.end(), offsets_.begin());
  entries_.resize(offsets_.back());
  for_each_row([&](std::size_t place, auto row) {
    std::ranges::copy(row, entries_.data() + offsets_[place]);
  });
}

}  // namespace shardwood

#include "data/input/selected_rows.h"

#include <algorithm>
#include <numeric>

namespace shardwood::api {

SelectedRows::SelectedRows(RowSource const& all, std::span<std::uint64_t const> rows)
    : all_{all}, offsets_(rows.size() + 1) {
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t place) { return rows[place]; });
  auto const for_each_row = [&](auto const& visit) {
    auto next = order.begin();
    all.ForEachPage([&](HostPage const& page) {
      for (; next != order.end() && rows[*next] < page.first_row + page.Rows(); ++next) {
        visit(*next, page.Row(rows[*next] - page.first_row));
      }
    });
  };
  for_each_row([&](std::size_t place, auto row) { offsets_[place + 1] = row.size(); });
  std::inclusive_scan(offsets_.begin(), offsets_.end(), offsets_.begin());
  entries_.resize(offsets_.back());
  for_each_row([&](std::size_t place, auto row) {
    std::ranges::copy(row, entries_.data() + offsets_[place]);
  });
}

}  // namespace shardwood::api

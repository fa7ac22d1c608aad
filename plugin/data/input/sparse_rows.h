// Checks the rows of a sparse (CSR) matrix, and brings them into the form of a `HostPage`.
// Training and prediction both read their sparse input through this.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "data/input/source.h"
#include "runtime/error.h"
#include "runtime/threads.h"

namespace shardwood {

/// The number of entries in `row`, given the difference of its two values in indptr.
inline std::size_t CheckedRowSize(std::size_t row, std::int64_t size) {
  if (size < 0) Fail("The CSR matrix's indptr falls at row ", row, ".");
  return size;
}

/// Throws unless the matrix has this column.
inline std::uint32_t CheckedColumn(std::size_t row, std::int64_t column, std::size_t n_columns) {
  if (column < 0 || std::cmp_greater_equal(column, n_columns)) {
    Fail("Row ", row, " of the CSR matrix has the column index ", column, ", but there are ",
         n_columns, " columns.");
  }
  return static_cast<std::uint32_t>(column);
}

/// Whether the columns of a row's `entries` strictly ascend, and the matrix has all of them.
template <typename Entries, typename ColumnOf>
bool IsValidSparseRow(Entries const& entries, std::size_t n_columns, ColumnOf const& column_of) {
  return entries.empty() ||
         (std::ranges::adjacent_find(entries, std::greater_equal{}, column_of) == entries.end() &&
          std::cmp_greater_equal(std::invoke(column_of, entries.front()), 0) &&
          std::cmp_less(std::invoke(column_of, entries.back()), n_columns));
}

/// Whether all rows of `page` are valid. If not, `ForEachSortedPage` mends or refuses them.
bool IsValidPage(HostPage const& page, std::size_t n_columns);

/// Throws an error that says what is wrong with a row, unless it is valid.
template <typename Entries, typename ColumnOf>
void CheckSparseRow(std::size_t row, Entries const& entries, std::size_t n_columns,
                    ColumnOf const& column_of) {
  if (IsValidSparseRow(entries, n_columns, column_of)) return;
  std::int64_t last = -1;
  for (auto const& entry : entries) {
    std::int64_t const column = CheckedColumn(row, std::invoke(column_of, entry), n_columns);
    if (column == last) {
      Fail("Row ", row, " of the CSR matrix has two entries for column ", column,
           ". For a SciPy matrix, call sum_duplicates() first.");
    }
    if (column < last) {
      Fail("Row ", row, " of the CSR matrix has the column index ", column, " after ", last,
           ", but indices must ascend.");
    }
    last = column;
  }
}

/// Copies `n_rows` sparse rows into pages of bounded size, sorts and checks each row, and visits
/// the pages. `size_of(i)` gives the number of entries in the i-th row, and `read(i, entries)`
/// fills them in. Several threads call `read` at once. The pages and errors count rows from
/// `first_row`.
template <typename SizeOf, typename Read>
void ForEachSortedPage(std::size_t first_row, std::size_t n_rows, std::size_t n_columns,
                       SizeOf const& size_of, Read const& read,
                       std::function<void(HostPage const&)> const& visit) {
  constexpr std::size_t kPageSize = std::size_t{1} << 22;  // Entries and rows together.
  std::vector<std::uint64_t> offsets;
  std::vector<Entry> entries;
  for (std::size_t begin = 0, end = 0; begin < n_rows; begin = end) {
    for (offsets = {0}; end < n_rows && offsets.back() + offsets.size() < kPageSize; ++end) {
      auto const size = static_cast<std::int64_t>(size_of(end));
      offsets.push_back(offsets.back() + CheckedRowSize(first_row + end, size));
    }
    entries.resize(offsets.back());
    ParallelFor(end - begin, 512, [&](std::size_t i) {
      std::span const row{entries.data() + offsets[i], entries.data() + offsets[i + 1]};
      read(begin + i, row);
      if (IsValidSparseRow(row, n_columns, &Entry::column)) return;
      std::ranges::sort(row, {}, &Entry::column);
      CheckSparseRow(first_row + begin + i, row, n_columns, &Entry::column);
    });
    visit({first_row + begin, offsets, entries.data()});
  }
}

}  // namespace shardwood

#include "data/input/sparse_rows.h"

#include <atomic>

namespace shardwood {

bool IsValidPage(HostPage const& page, std::size_t n_columns) {
  std::atomic<bool> valid{true};
  ParallelFor(page.Rows(), 4096, [&](std::size_t row) {
    if (!IsValidSparseRow(page.Row(row), n_columns, &Entry::column)) valid = false;
  });
  return valid;
}

}  // namespace shardwood

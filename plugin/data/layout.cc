#include "data/layout.h"

#include <algorithm>

#include "runtime/error.h"

namespace shardwood {

Layout::Layout(Group& group, int n_shards, std::size_t n_rows,
               std::span<std::uint32_t const> queries)
    : group_{&group}, by_rank_(group.Size()) {
  if (!queries.empty() && queries.back() != n_rows) {
    Fail("The query groups cover ", queries.back(), " rows, but the matrix has ", n_rows, ".");
  }
  std::size_t begin = 0;
  for (int index = 0; index < n_shards; ++index) {
    auto end = DivRoundUp(n_rows * (index + 1), n_shards);
    if (!queries.empty()) end = *std::lower_bound(queries.begin(), queries.end(), end);
    if (end - begin > kMaxShardRows) {
      Fail("A shard would hold ", end - begin, " rows, and the limit is ", kMaxShardRows,
           ". Raise n_shards.");
    }
    auto const rank = index % group.Size();
    shards_.push_back({rank, begin, end, RowsOn(rank)});
    by_rank_[rank].push_back(shards_.back());
    begin = end;
  }
}

std::size_t Layout::RowsOn(int rank) const {
  auto const& shards = by_rank_[rank];
  return shards.empty() ? 0 : shards.back().offset + shards.back().Size();
}

}  // namespace shardwood

#include "data/layout/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "runtime/error.h"

namespace shardwood {

std::vector<RowAssignment> AssignEvenly(int n_ranks, int n_shards, std::size_t n_rows) {
  std::vector<RowAssignment> assignments;
  assignments.reserve(n_shards);
  for (int index = 0; index < n_shards; ++index) {
    assignments.push_back({index % n_ranks, DivRoundUp(n_rows * (index + 1), n_shards)});
  }
  return assignments;
}

std::vector<std::size_t> ShareRows(std::span<std::size_t const> capacities, std::size_t n_rows) {
  auto const n_ranks = capacities.size();
  std::vector<std::size_t> ranks(n_ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, [&](std::size_t rank) { return capacities[rank]; });
  // The smallest choose first, so that what they cannot take is left for the larger ones.
  std::vector<std::size_t> shares(n_ranks);
  for (std::size_t done = 0; done < n_ranks; ++done) {
    auto const rank = ranks[done];
    shares[rank] = std::min(capacities[rank], DivRoundUp(n_rows, n_ranks - done));
    n_rows -= shares[rank];
  }
  for (std::size_t rank = 0; rank < n_ranks; ++rank) {
    auto const extra = DivRoundUp(n_rows, n_ranks - rank);
    shares[rank] += extra;
    n_rows -= extra;
  }
  return shares;
}

std::vector<RowAssignment> AssignWithin(std::span<std::size_t const> capacities, int n_shards,
                                        std::size_t n_rows) {
  auto const n_ranks = static_cast<int>(capacities.size());
  auto assignments = AssignEvenly(n_ranks, n_shards, n_rows);
  std::vector<std::size_t> even(n_ranks);
  std::size_t end = 0;
  for (auto const& shard : assignments)
    even[shard.rank] += shard.end - std::exchange(end, shard.end);
  if (n_ranks == 1 || std::ranges::equal(even, capacities, std::less_equal{})) return assignments;

  auto left = ShareRows(capacities, n_rows);
  end = 0;
  for (int index = 0; index < n_shards; ++index) {
    auto& shard = assignments[index];
    // This shard and the later ones of its rank share what that rank has left.
    auto const size = DivRoundUp(left[shard.rank], DivRoundUp(n_shards - index, n_ranks));
    left[shard.rank] -= size;
    shard.end = end += size;
  }
  return assignments;
}

Layout::Layout(DeviceGroup& group, std::vector<RowAssignment> const& assignments,
               std::span<std::uint32_t const> queries, GlobalRowMap global_rows)
    : group_{&group}, global_rows_{std::move(global_rows)}, by_rank_(group.Size()) {
  auto const n_rows = assignments.back().end;
  if (!queries.empty() && queries.back() != n_rows) {
    Fail("The query groups cover ", queries.back(), " rows, but the matrix has ", n_rows, ".");
  }
  // The first row from `end` on before which the rows may be cut.
  auto const next_cut = [&](std::size_t end) -> std::size_t {
    return queries.empty() ? end : *std::lower_bound(queries.begin(), queries.end(), end);
  };
  auto const runs =
      global_rows_.runs.empty() ? std::vector<RowRun>{{0, n_rows}} : global_rows_.runs;
  auto run = runs.begin();
  std::size_t run_begin = 0;  // The first row of `run`, as this process counts its rows.
  std::size_t begin = 0;
  for (auto const& assignment : assignments) {
    // One shard for each run that the assignment touches. An empty assignment gets an empty one.
    do {
      if (begin == run_begin + run->size && run + 1 != runs.end()) run_begin += (run++)->size;
      auto const end = std::min(next_cut(assignment.end), run_begin + run->size);
      if (end != next_cut(end)) {
        Fail("A query group lies on both sides of row ", end,
             ", where the global row numbers jump.");
      }
      Append(assignment.rank, end, run->global_begin + (begin - run_begin));
      begin = end;
    } while (begin < next_cut(assignment.end));
  }
}

Layout Layout::WithContext(ExecutionContext& context) const {
  auto layout = *this;
  layout.group_ = &DeviceGroup::Of(context, group_->Members());
  return layout;
}

void Layout::Append(int rank, std::size_t end, std::size_t global_begin) {
  auto const begin = shards_.empty() ? 0 : shards_.back().end;
  if (end - begin > kMaxShardRows) {
    Fail("A shard would hold ", end - begin, " rows, and the limit is ", kMaxShardRows,
         ". Raise n_shards.");
  }
  if (by_rank_[rank].size() == kMaxShards) {
    Fail("A device would hold more than ", kMaxShards,
         " shards. Use fewer partitions, or let Shardwood use more GPU memory.");
  }
  shards_.push_back({rank, begin, end, RowsOn(rank), global_begin});
  by_rank_[rank].push_back(shards_.back());
}

std::size_t Layout::RowsOn(int rank) const {
  auto const& shards = by_rank_[rank];
  return shards.empty() ? 0 : shards.back().offset + shards.back().Size();
}

}  // namespace shardwood

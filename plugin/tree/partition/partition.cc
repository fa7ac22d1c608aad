#include "tree/partition/partition.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/threads.h"

namespace shardwood {
namespace {

constexpr std::uint32_t kTileRows = 4096;

/// What `Descend` makes of every one-byte code at the nodes that a step splits. Looking that up
/// takes a fraction of the instructions.
class MoveTable {
 public:
  static constexpr std::size_t kCodes = 256;

  static bool Pays(TreeView const& tree, Jobs jobs) {
    return tree.format == BinFormat::kBytes && 2 * (kCodes * jobs.count + jobs.FirstNode()) <=
                                                   std::size_t{tree.most_rows} * tree.n_shards;
  }

  MoveTable(TreeView const& tree, Jobs jobs)
      : ways_(kCodes * (jobs.count + 1)), forks_(jobs.FirstNode()) {
    ParallelFor(jobs.count, 8, [&](std::size_t job) {
      auto const left = jobs.FirstNode() + 2 * static_cast<std::uint32_t>(job);
      if (tree.nodes[left].role == Role::kUnused) return;
      auto const node = tree.nodes[left].parent;
      auto const rule = tree.rules[node];
      auto const first = static_cast<std::uint32_t>(kCodes * (job + 1));
      forks_[node] = {rule.column, left - node, first};
      for (std::uint32_t code = 0; code < kCodes; ++code) {
        auto const move = Descend(tree.nodes, rule, code, node);
        ways_[first + code] = {static_cast<std::uint8_t>(move.position - left),
                               static_cast<std::uint8_t>(move.listed)};
      }
    });
  }

  /// Stands in for `MoveRow`.
  [[nodiscard]] auto Mover() const {
    return [forks = forks_.data(), ways = ways_.data()](BinsView const& bins, std::size_t row,
                                                        std::uint32_t position) {
      auto const& fork = forks[NodeAt(position)];
      auto const& way = ways[fork.first_way + bins.CodeAt<BinFormat::kBytes>(row, fork.feature, 0)];
      return Move{position + fork.to_left + way.right, way.listed & IsSampled(position)};
    };
  }

 private:
  struct Way {
    std::uint8_t right;
    std::uint8_t listed;
  };
  /// All zeros for a node that is not split, as are the first ways.
  struct alignas(16) Fork {
    std::uint32_t feature;
    std::uint32_t to_left;
    std::uint32_t first_way;
  };

  std::vector<Way> ways_;
  std::vector<Fork> forks_;
};

template <typename Mover>
void RouteTile(TreeView const& tree, Jobs jobs, bool first, std::uint32_t shard_index,
               std::uint32_t begin, Mover const mover) {
  auto const shard = tree.shards[shard_index];
  std::size_t const end = std::min(shard.n_rows, begin + kTileRows);
  auto* const positions = tree.positions + shard.offset;
  for (std::size_t row = begin; first && row < end; ++row) {
    positions[row] = FirstPosition(tree, shard.offset + row);
  }
  std::array<std::uint32_t, kTileRows> is_listed;
#pragma GCC unroll 2
  for (std::size_t row = begin; row < end; ++row) {
    auto const move = mover(shard.bins, row, positions[row]);
    positions[row] = move.position;
    is_listed[row - begin] = move.listed;
  }
  // In a loop of its own, or each row's loads could wait for the address of this store.
  std::array<std::uint32_t, kTileRows> listed;
  std::size_t n_listed = 0;
#pragma GCC unroll 4
  for (std::size_t row = begin; row < end; ++row) {
    listed[n_listed] = row;
    n_listed += is_listed[row - begin];
  }

  std::array<std::uint32_t, 2 * kMaxJobsPerStep> next;
  std::fill_n(next.begin(), jobs.Nodes(), 0);
  for (std::size_t i = 0; i < n_listed; ++i) ++next[positions[listed[i]] - jobs.FirstNode()];
  for (std::uint32_t i = 0; i < jobs.Nodes(); ++i) {
    if (next[i] > 0) next[i] = Enlist(tree, jobs.FirstNode() + i, shard_index, next[i]);
  }
  auto* const list = tree.lists + shard.offset;
  for (std::size_t i = 0; i < n_listed; ++i) {
    list[next[positions[listed[i]] - jobs.FirstNode()]++] = listed[i];
  }
}

}  // namespace

void RouteRows(Stream& stream, TreeView const& tree, Jobs jobs, bool first) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::RouteRows(stream, tree, jobs, first);
#endif
  stream.BeginCpuLaunch();
  std::size_t const tiles = DivRoundUp(tree.most_rows, kTileRows);
  auto const route = [&](auto const& mover) {
    ParallelFor(tiles * tree.n_shards, 1, [&](std::size_t tile) {
      RouteTile(tree, jobs, first, tile / tiles, tile % tiles * kTileRows, mover);
    });
  };
  if (MoveTable::Pays(tree, jobs)) return route(MoveTable{tree, jobs}.Mover());
  DispatchFormat(tree.format, [&](auto format) {
    route([tree](BinsView const& bins, std::size_t row, std::uint32_t position) {
      return MoveRow<decltype(format)::value>(tree, bins, row, position);
    });
  });
}

}  // namespace shardwood

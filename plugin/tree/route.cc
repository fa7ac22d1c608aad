#include "tree/route.h"

#include <algorithm>
#include <array>

#include "runtime/threads.h"

namespace shardwood {
namespace {

constexpr std::uint32_t kTileRows = 4096;

template <BinFormat kFormat>
void RouteTile(TreeView const tree, Jobs jobs, bool first, std::uint32_t shard_index,
               std::uint32_t begin) {
  auto const shard = tree.shards[shard_index];
  auto const end = std::min(shard.n_rows, begin + kTileRows);
  auto* const positions = tree.positions + shard.offset;
  std::array<std::uint32_t, kTileRows> listed;
  std::uint32_t n_listed = 0;
  for (auto row = begin; row < end; ++row) {
    auto const move = MoveRow<kFormat>(
        tree, shard.bins, row, first ? FirstPosition(tree, shard.offset + row) : positions[row]);
    positions[row] = move.position;
    listed[n_listed] = row;
    n_listed += Unpredictable(move.listed ? 1 : 0);
  }

  std::array<std::uint32_t, 2 * kMaxJobsPerStep> next;
  std::fill_n(next.begin(), jobs.Nodes(), 0);
  for (std::uint32_t i = 0; i < n_listed; ++i) ++next[positions[listed[i]] - jobs.FirstNode()];
  for (std::uint32_t i = 0; i < jobs.Nodes(); ++i) {
    if (next[i] > 0) next[i] = Enlist(tree, jobs.FirstNode() + i, shard_index, next[i]);
  }
  for (std::uint32_t i = 0; i < n_listed; ++i) {
    tree.lists[shard.offset + next[positions[listed[i]] - jobs.FirstNode()]++] = listed[i];
  }
}

}  // namespace

void RouteRows(Device& device, TreeView const& tree, Jobs jobs, bool first) {
#if SHARDWOOD_CUDA
  if (device.IsGpu()) return gpu::RouteRows(device, tree, jobs, first);
#endif
  device.BeginCpuLaunch();
  std::size_t const tiles = DivRoundUp(tree.most_rows, kTileRows);
  DispatchFormat(tree.format, [&](auto format) {
    ParallelFor(tiles * tree.n_shards, 1, [&](std::size_t tile) {
      RouteTile<decltype(format)::value>(tree, jobs, first, tile / tiles, tile % tiles * kTileRows);
    });
  });
}

}  // namespace shardwood

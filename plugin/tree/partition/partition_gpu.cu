#include "runtime/gpu.cuh"
#include "tree/partition/partition.h"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kRowsPerThread = 8;
constexpr int kTileRows = kThreads * kRowsPerThread;

/// A block counts its tile's rows for each node, takes their places with one global atomic a node,
/// and then lists them.
template <BinFormat kFormat>
__global__ void __launch_bounds__(kThreads, 2)
    RouteKernel(__grid_constant__ TreeView const tree, Jobs jobs, bool first) {
  __shared__ std::uint32_t next[2 * kMaxJobsPerStep];
  AwaitEarlierKernels();
  auto const shard = tree.shards[blockIdx.y];
  if (blockIdx.x * kTileRows >= shard.n_rows) return;
  auto const first_row = blockIdx.x * kTileRows + threadIdx.x;
  auto* const positions = tree.positions + shard.offset;
  for (auto i = threadIdx.x; i < jobs.Nodes(); i += kThreads) next[i] = 0;

  // Each round of loads is issued whole before the next depends on it. Rows past the end stand in
  // for the last row, which keeps branches out of those rounds.
  auto const row_of = [&](int k) { return min(first_row + k * kThreads, shard.n_rows - 1); };
  std::uint32_t position[kRowsPerThread];
  std::uint32_t code[kRowsPerThread];
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    position[k] = first ? FirstPosition(tree, shard.offset + row_of(k)) : positions[row_of(k)];
  }
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    code[k] = CodeFor<kFormat>(tree.rules[NodeAt(position[k])], shard.bins, row_of(k));
  }
  __syncthreads();

  constexpr std::uint32_t kUnlisted = ~0U;
  std::uint32_t place[kRowsPerThread];
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    auto const move = Descend(tree.nodes, tree.rules[NodeAt(position[k])], code[k], position[k]);
    position[k] = move.position;
    bool const listed = move.listed != 0 && first_row + k * kThreads < shard.n_rows;
    place[k] = listed ? atomicAdd(&next[move.position - jobs.FirstNode()], 1) : kUnlisted;
  }
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (first_row + k * kThreads < shard.n_rows) positions[first_row + k * kThreads] = position[k];
  }
  __syncthreads();

  for (auto i = threadIdx.x; i < jobs.Nodes(); i += kThreads) {
    if (next[i] > 0) next[i] = Enlist(tree, jobs.FirstNode() + i, blockIdx.y, next[i]);
  }
  __syncthreads();

#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (place[k] == kUnlisted) continue;
    tree.lists[shard.offset + next[position[k] - jobs.FirstNode()] + place[k]] =
        first_row + k * kThreads;
  }
}

}  // namespace

void RouteRows(Stream& stream, TreeView const& tree, Jobs jobs, bool first) {
  LaunchShape const shape{{DivRoundUp(tree.most_rows, kTileRows), tree.n_shards}, kThreads};
  DispatchFormat(tree.format, [&](auto format) {
    Launch(stream, RouteKernel<decltype(format)::value>, shape, tree, jobs, first);
  });
}

}  // namespace shardwood::gpu

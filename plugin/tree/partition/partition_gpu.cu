// Partitioning on the GPU, in one kernel.
#include "runtime/gpu.cuh"
#include "tree/partition/partition.h"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kRowsPerThread = 8;
constexpr int kTileRows = kThreads * kRowsPerThread;

/// The grid is (tile of rows; shard; tree). A block moves its rows and counts them for each node in
/// shared memory. It then reserves their places in the row lists, with one global atomic for each
/// node, and writes them there.
template <BinFormat kFormat, typename Position>
__global__ void __launch_bounds__(kThreads, 2)
    PartitionKernel(__grid_constant__ TreeView const trees, SplitBatch batch, bool first) {
  // For each node, first the block's number of rows, and then where they start in its list.
  __shared__ std::uint32_t next[2 * kMaxSplitsPerStep];
  AwaitEarlierKernels();
  auto const tree = trees.OfTree(blockIdx.z);
  auto const shard = tree.shards[blockIdx.y];
  if (blockIdx.x * kTileRows >= shard.n_rows) return;
  auto const first_row = blockIdx.x * kTileRows + threadIdx.x;
  auto* const positions = reinterpret_cast<Position*>(tree.positions + shard.offset);
  for (auto i = threadIdx.x; i < batch.Nodes(); i += kThreads) next[i] = 0;

  // A thread loads the positions of all its rows and then all their codes, so that the loads are in
  // flight together. Loads past the end repeat the last row, which needs no branch.
  auto const row_of = [&](int k) { return min(first_row + k * kThreads, shard.n_rows - 1); };
  std::uint32_t position[kRowsPerThread];
  std::uint32_t code[kRowsPerThread];
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    position[k] = first ? FirstPosition(tree, shard.offset + row_of(k))
                        : static_cast<std::uint32_t>(positions[row_of(k)]);
  }
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    code[k] = CodeFor<kFormat>(tree.partition_rules[NodeAt(position[k])], shard.bins, row_of(k));
  }
  __syncthreads();

  constexpr std::uint32_t kUnlisted = ~0U - 1;
  constexpr std::uint32_t kUnmoved = ~0U;  // A row in a leaf, or past the end, needs no store.
  std::uint32_t place[kRowsPerThread];     // Among the block's rows of the same node.
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    auto const rule = tree.partition_rules[NodeAt(position[k])];
    auto const move = Descend(tree.nodes, rule, code[k], position[k]);
    position[k] = move.position;
    bool const moves =
        (first || rule.left_and_flags != 0) && first_row + k * kThreads < shard.n_rows;
    place[k] = moves ? kUnlisted : kUnmoved;
    if (moves && move.listed != 0)
      place[k] = atomicAdd(&next[move.position - batch.FirstNode()], 1);
  }
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (place[k] != kUnmoved) positions[first_row + k * kThreads] = Position{position[k]};
  }
  __syncthreads();

  for (auto i = threadIdx.x; i < batch.Nodes(); i += kThreads) {
    if (next[i] > 0) next[i] = ReserveInList(tree, batch.FirstNode() + i, blockIdx.y, next[i]);
  }
  __syncthreads();

#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (place[k] >= kUnlisted) continue;
    tree.row_lists[shard.offset + next[position[k] - batch.FirstNode()] + place[k]] =
        first_row + k * kThreads;
  }
}

}  // namespace

void PartitionRows(Stream& stream, TreeView const& tree, SplitBatch batch, bool first) {
  LaunchShape const shape{{DivRoundUp(tree.most_rows, kTileRows), tree.n_shards, tree.trees.count},
                          kThreads};
  DispatchFormat(tree.format, [&](auto format) {
    constexpr auto kFormat = decltype(format)::value;
    Launch(stream,
           tree.has_short_positions ? PartitionKernel<kFormat, ShortPosition>
                                    : PartitionKernel<kFormat, std::uint32_t>,
           shape, tree, batch, first);
  });
}

}  // namespace shardwood::gpu

// Partitioning on the GPU, in one kernel. Its pace is set by the instructions for each row, more
// than by memory, so the tests that most rows do not need are compiled out.
#include <type_traits>

#include "runtime/gpu.cuh"
#include "tree/partition/partition.h"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kRowsPerThread = 4;
constexpr int kTileRows = kThreads * kRowsPerThread;
/// So few that a multiprocessor can run its full number of threads.
constexpr int kRegisters = 32;

/// A block moves the rows of its tile and counts them for each node in `next`, which is shared
/// memory. It then reserves their places in the row lists, with one global atomic for each node,
/// and writes them there. Only a shard's last tile may lack `kIsFull`.
template <BinFormat kFormat, typename Position, bool kHasCategories, bool kIsFull>
__device__ void PartitionTile(TreeView const& tree, ShardView const& shard, SplitBatch batch,
                              bool first, std::uint32_t* next) {
  auto const first_row = blockIdx.x * kTileRows + threadIdx.x;
  auto const has_row = [&](int k) { return kIsFull || first_row + k * kThreads < shard.n_rows; };
  // The rows of `positions` and `bins` count from `first_row`.
  auto* const positions = reinterpret_cast<Position*>(tree.positions + shard.offset) + first_row;
  auto bins = shard.bins;
  if constexpr (kFormat == BinFormat::kSparse) {
    bins.offsets += first_row;
  } else {
    auto const row_bytes = std::size_t{bins.step} * (kFormat == BinFormat::kBytes ? 1 : 2);
    bins.features = KeptGlobal(static_cast<char const*>(bins.features) + first_row * row_bytes);
  }
  auto const* const rules = KeptGlobal(tree.partition_rules);

  // A thread loads the positions of all its rows and then all their codes, so that the loads are in
  // flight together.
  std::uint32_t position[kRowsPerThread];
  std::uint32_t code[kRowsPerThread];
  auto const set_positions = [&](auto const& of_row) {
#pragma unroll
    for (int k = 0; k < kRowsPerThread; ++k) {
      position[k] = has_row(k) ? of_row(k * kThreads) : kRoot;
    }
  };
  if (!first) {
    set_positions([&](int row) { return static_cast<std::uint32_t>(positions[row]); });
  } else if (!tree.is_sampled) {
    set_positions([](int) { return kRoot; });
  } else {
    set_positions([&](int row) { return FirstPosition(tree, shard.offset + first_row + row); });
  }
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    auto const rule = rules[NodeAt(position[k])];
    bool const moves = has_row(k) && rule.left_and_flags != 0;
    code[k] = moves ? CodeFor<kFormat>(rule, bins, k * kThreads) : 0;
  }
  __syncthreads();

  constexpr std::uint32_t kUnlisted = ~0U;
  auto* const kept_next = KeptShared(next);
  std::uint32_t place[kRowsPerThread];  // Among the block's rows of the same node.
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    auto const rule = rules[NodeAt(position[k])];
    auto const move = Descend<kHasCategories>(tree.nodes, rule, code[k], position[k]);
    position[k] = move.position - batch.FirstNode();  // From here on, an index into `next`.
    // A row in a leaf needs no store.
    if (has_row(k) && (first || rule.left_and_flags != 0)) {
      positions[k * kThreads] = Position{move.position};
    }
    place[k] = kUnlisted;
    if (has_row(k) && move.listed != 0) place[k] = atomicAdd(kept_next + position[k], 1);
  }
  __syncthreads();

  for (auto i = threadIdx.x; i < batch.Nodes(); i += kThreads) {
    if (next[i] > 0) next[i] = ReserveInList(tree, batch.FirstNode() + i, blockIdx.y, next[i]);
  }
  __syncthreads();

  auto* const list = KeptGlobal(tree.row_lists + shard.offset);
#pragma unroll
  for (int k = 0; k < kRowsPerThread; ++k) {
    if (place[k] == kUnlisted) continue;
    list[kept_next[position[k]] + place[k]] = first_row + k * kThreads;
  }
}

/// The grid is (tile of rows; shard; tree).
template <BinFormat kFormat, typename Position, bool kHasCategories>
__global__ void __maxnreg__(kRegisters)
    PartitionKernel(__grid_constant__ TreeView const trees, SplitBatch batch, bool first) {
  // For each node, first the block's number of rows, and then where they start in its list.
  __shared__ std::uint32_t next[2 * kMaxSplitsPerStep];
  for (auto i = threadIdx.x; i < batch.Nodes(); i += kThreads) next[i] = 0;
  AwaitEarlierKernels();
  auto const tree = trees.OfTree(blockIdx.z);
  auto const shard = tree.shards[blockIdx.y];
  if ((blockIdx.x + 1) * kTileRows <= shard.n_rows) {
    PartitionTile<kFormat, Position, kHasCategories, true>(tree, shard, batch, first, next);
  } else if (blockIdx.x * kTileRows < shard.n_rows) {
    PartitionTile<kFormat, Position, kHasCategories, false>(tree, shard, batch, first, next);
  }
}

}  // namespace

void PartitionRows(Stream& stream, TreeView const& tree, SplitBatch batch, bool first) {
  LaunchShape const shape{{DivRoundUp(tree.most_rows, kTileRows), tree.n_shards, tree.trees.count},
                          kThreads};
  DispatchFormat(tree.format, [&](auto format) {
    auto const kernel_for = [&](auto has_categories) {
      constexpr auto kFormat = decltype(format)::value;
      constexpr bool kHas = decltype(has_categories)::value;
      return tree.has_short_positions ? PartitionKernel<kFormat, ShortPosition, kHas>
                                      : PartitionKernel<kFormat, std::uint32_t, kHas>;
    };
    Launch(stream,
           tree.nodes.category_words > 0 ? kernel_for(std::true_type{})
                                         : kernel_for(std::false_type{}),
           shape, tree, batch, first);
  });
}

}  // namespace shardwood::gpu

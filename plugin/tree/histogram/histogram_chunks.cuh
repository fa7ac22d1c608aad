// Shares a step's rows evenly among the blocks of a histogram kernel. Only the device knows how
// many rows each node has, so each block works out its own share.
#pragma once

#include <cub/block/block_scan.cuh>

#include "runtime/gpu.cuh"
#include "tree/grow/tree_view.h"

namespace shardwood::gpu {

constexpr int kHistogramThreads = 512;

/// Calls `visit(node, begin, end)` for each range of the row list of shard `blockIdx.z` that falls
/// to this block. All threads of the block must call it.
///
/// Think of the built nodes' rows as one line, with a gap of `kNodeCost` before each node to stand
/// for its fixed work. The line is cut into `gridDim.y` equal chunks, and this block takes chunk
/// `blockIdx.y`. A piece is the part of one node in that chunk.
///
/// `scratch` is shared memory, which is free again when `prepare()` is called. A block that has no
/// work calls neither function.
template <std::uint32_t kNodeCost, typename Prepare, typename Visit>
__device__ void ForEachPiece(TreeView const& tree, SplitBatch batch, void* scratch,
                             Prepare const& prepare, Visit const& visit) {
  constexpr int kItems = 2 * kMaxSplitsPerStep / kHistogramThreads;
  using Scan = cub::BlockScan<std::uint32_t, kHistogramThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  struct Shared {
    typename Scan::TempStorage scan;
    std::uint32_t first_start;
  };
  auto& shared = *static_cast<Shared*>(scratch);

  // Each thread takes `kItems` nodes. The scan gives the place on the line where each ends.
  std::uint32_t costs[kItems];
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    auto const index = threadIdx.x * kItems + k;
    costs[k] = 0;
    if (index >= batch.Nodes()) continue;
    auto const range = tree.Range(batch.FirstNode() + index, blockIdx.z);
    if (tree.nodes[batch.FirstNode() + index].role == NodeRole::kBuilt && range.end > range.begin) {
      costs[k] = range.end - range.begin + kNodeCost;
    }
  }
  std::uint32_t ends[kItems];
  std::uint32_t total = 0;
  Scan{shared.scan}.InclusiveSum(costs, ends, total);

  auto const chunk = max(DivRoundUp(total, gridDim.y), kNodeCost);
  if (std::uint64_t{chunk} * blockIdx.y >= total) return;
  auto at = chunk * blockIdx.y;
  auto const stop = at + min(chunk, total - at);
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    // One thread has the node in which the chunk begins, and tells the others where it starts.
    if (ends[k] - costs[k] <= at && at < ends[k]) shared.first_start = ends[k] - costs[k];
  }
  __syncthreads();
  auto start = shared.first_start;
  __syncthreads();
  prepare();

  while (at < stop) {
    // Counting the nodes that end by `at` gives the one that holds it.
    auto node = batch.FirstNode();
#pragma unroll
    for (int k = 0; k < kItems; ++k) node += __syncthreads_count(ends[k] <= at);
    auto const range = tree.Range(node, blockIdx.z);
    auto const rows_start = start + kNodeCost;
    auto const node_end = rows_start + (range.end - range.begin);
    auto const begin = max(at, rows_start);
    auto const end = min(stop, node_end);
    if (begin < end)
      visit(node, range.begin + (begin - rows_start), range.begin + (end - rows_start));
    at = start = node_end;
  }
}

}  // namespace shardwood::gpu

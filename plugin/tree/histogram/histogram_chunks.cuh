// Shares a step's listed rows evenly among blocks, although only the device knows how many rows
// each node has.
#pragma once

#include <cub/block/block_scan.cuh>

#include "runtime/gpu.cuh"
#include "tree/grow/state.h"

namespace shardwood::gpu {

constexpr int kHistogramThreads = 512;

/// Lays the built nodes' rows of shard `blockIdx.z` end to end, each after a gap of `kNodeCost`
/// for its fixed work, and calls `visit(node, begin, end)` for the pieces of the shard's list in
/// chunk `blockIdx.y`. `scratch` is shared memory that is free again at `prepare()`.
template <std::uint32_t kNodeCost, typename Prepare, typename Visit>
__device__ void ForEachPiece(TreeView const& tree, Jobs jobs, void* scratch, Prepare const& prepare,
                             Visit const& visit) {
  constexpr int kItems = 2 * kMaxJobsPerStep / kHistogramThreads;
  using Scan = cub::BlockScan<std::uint32_t, kHistogramThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  struct Shared {
    typename Scan::TempStorage scan;
    std::uint32_t first_start;
  };
  auto& shared = *static_cast<Shared*>(scratch);

  std::uint32_t costs[kItems];
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    auto const index = threadIdx.x * kItems + k;
    costs[k] = 0;
    if (index >= jobs.Nodes()) continue;
    auto const range = tree.Range(jobs.FirstNode() + index, blockIdx.z);
    if (tree.nodes[jobs.FirstNode() + index].role == Role::kBuilt && range.end > range.begin) {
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
    if (ends[k] - costs[k] <= at && at < ends[k]) shared.first_start = ends[k] - costs[k];
  }
  __syncthreads();
  auto start = shared.first_start;
  __syncthreads();
  prepare();

  while (at < stop) {
    auto node = jobs.FirstNode();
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

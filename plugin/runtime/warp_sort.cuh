// Sorts any number of items with one warp. CUB's warp sorts need a bound at compile time.
//
// This is a bitonic network whose comparators all point one way, so the count need not be a power
// of two. Comparators that stay within a tile run in shared memory.
#pragma once

#include "runtime/gpu.cuh"

namespace shardwood::detail {

constexpr unsigned kSortTileBytes = 8192;
/// Items or pairs that a lane loads before it uses the first.
constexpr unsigned kSortBatch = 4;

/// Compares each item with the one `gap` on, or with its mirror image in their run of 2 * `gap`.
/// To spare branches, it also loads items past `n`, but within `room`, and ignores them.
template <typename T>
__device__ void CompareAcross(T* items, unsigned n, unsigned room, unsigned gap, bool mirrored) {
  auto const low_of = [&](unsigned pair) { return 2 * pair - (pair & (gap - 1)); };
  auto const flip = mirrored ? 2 * gap - 1 : gap;
  for (auto first = threadIdx.x % kWarpSize; low_of(first) < n; first += kSortBatch * kWarpSize) {
    T lows[kSortBatch];
    T highs[kSortBatch];
#pragma unroll
    for (unsigned k = 0; k < kSortBatch; ++k) {
      auto const low = low_of(first + k * kWarpSize);
      lows[k] = items[min(low, room - 1)];
      highs[k] = items[min(low ^ flip, room - 1)];
    }
#pragma unroll
    for (unsigned k = 0; k < kSortBatch; ++k) {
      auto const low = low_of(first + k * kWarpSize);
      if (((low ^ flip) >= n) | !(highs[k] < lows[k])) continue;
      items[low] = highs[k];
      items[low ^ flip] = lows[k];
    }
  }
  __syncwarp();
}

template <typename T>
__device__ void CopyItems(T* to, T const* from, unsigned n) {
  for (auto first = threadIdx.x % kWarpSize; first < n; first += kSortBatch * kWarpSize) {
    T items[kSortBatch];
#pragma unroll
    for (unsigned k = 0; k < kSortBatch; ++k) items[k] = from[min(first + k * kWarpSize, n - 1)];
#pragma unroll
    for (unsigned k = 0; k < kSortBatch; ++k) {
      if (first + k * kWarpSize < n) to[first + k * kWarpSize] = items[k];
    }
  }
  __syncwarp();
}

/// `tile` is the warp's own `kSortTileBytes` of shared memory.
template <typename T>
__device__ void WarpSort(T* items, unsigned n, T* tile) {
  constexpr unsigned kTile = kSortTileBytes / sizeof(T);
  static_assert((kTile & (kTile - 1)) == 0);
  __syncwarp();
  // Each pass leaves sorted runs of `span` items.
  for (auto span = kTile; span == kTile || span / 2 < n; span *= 2) {
    for (auto gap = span / 2; gap >= kTile; gap /= 2)
      CompareAcross(items, n, n, gap, gap == span / 2);
    bool const is_first = span == kTile;
    for (unsigned first = 0; first < n; first += kTile) {
      auto const size = min(kTile, n - first);
      CopyItems(tile, items + first, size);
      for (auto run = is_first ? 1 : kTile / 2; run < (is_first ? size : kTile); run *= 2) {
        for (auto gap = run; gap > 0; gap /= 2)
          CompareAcross(tile, size, kTile, gap, is_first && gap == run);
      }
      CopyItems(items + first, tile, size);
    }
  }
}

}  // namespace shardwood::detail

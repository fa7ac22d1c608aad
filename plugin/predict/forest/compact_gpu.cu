// The GPU kernel for many dense rows and trees in the compact format.
//
// It leaves the trees to the L1 cache. Passing their hot nodes through shared memory was no quicker
// on an H100: the warps then wait for each other, and the cache shrinks.
#include "predict/forest/compact.h"
#include "predict/forest/tiles.cuh"
#include "predict/knob.h"

namespace shardwood::predict::gpu {
namespace {

/// The larger the block, the more rows share each tree while it is in the cache.
constexpr int kMaxThreads = 1024;

/// Adds trees [first, last) to this thread's row.
template <int kWalks, Splits kSplits>
__device__ void AddTrees(LinkedView const& trees, CompactView const& compact, std::uint32_t first,
                         std::uint32_t last, RowAndMargins const& tile) {
  for (; first < last; first += kWalks) {
    auto const leaves = compact.FindLeafValues<kWalks, kSplits>(trees.forest, first, last,
                                                                DenseRow<kWarpSize>{tile.values});
    for (int walk = 0; walk < kWalks; ++walk) {
      if (first + walk < last) trees.AddLeaf<kWarpSize>(first + walk, leaves[walk], tile.margins);
    }
  }
}

/// One thread for each row. `kSplits` is `kAny` or `kNumeric`.
template <int kWalks, Splits kSplits>
__global__ void __launch_bounds__(kMaxThreads, 1)
    AddCompactKernel(LinkedView const trees, CompactView const compact, RawView const rows,
                     std::uint32_t kTreesPerBarrier, float* margins) {
  extern __shared__ float tiles[];
  AwaitEarlierKernels();
  RowAndMargins const tile{tiles, trees.forest, rows, margins};
  // A step is shorter if no row of the warp has a missing value.
  bool has_missing = false;
  for (std::uint32_t feature = 0; feature < trees.forest.n_features; ++feature) {
    has_missing |= IsNan(tile.values[feature * kWarpSize]);
  }
  has_missing = __any_sync(kFullWarp, has_missing) != 0;
  for (auto first = trees.begin; first < trees.end; first += kTreesPerBarrier) {
    __syncthreads();  // Warps that drift far apart would each need other trees in the cache.
    if (!tile.HasRow()) continue;
    auto const last = min(first + kTreesPerBarrier, trees.end);
    if (kSplits == Splits::kAny || has_missing) {
      AddTrees<kWalks, kSplits>(trees, compact, first, last, tile);
    } else {
      AddTrees<kWalks, Splits::kNumericAndPresent>(trees, compact, first, last, tile);
    }
  }
  tile.StoreMargins();
}

template <int kWalks>
auto* KernelFor(bool numeric) {
  return numeric ? AddCompactKernel<kWalks, Splits::kNumeric>
                 : AddCompactKernel<kWalks, Splits::kAny>;
}

}  // namespace

bool AddCompact(Stream& stream, LinkedView const& trees, CompactView const& compact,
                RawView const& rows, float* margins) {
  if (rows.n_rows < kManyGpuRows) return false;
  auto const gpu = PropertiesOf(stream);
  auto const shape =
      ShapeForRows(gpu, rows.n_rows, Knob("SW_THREADS", kMaxThreads), 0,
                   RowAndMargins::RowBytes(trees.forest), gpu.shared_bytes_per_block);
  if (shape.threads == 0) return false;
  auto const walks = Knob("SW_WALKS", 2);
  Launch(stream,
         walks == 2   ? KernelFor<2>(trees.numeric)
         : walks == 3 ? KernelFor<3>(trees.numeric)
                      : KernelFor<1>(trees.numeric),
         shape, trees, compact, rows, static_cast<std::uint32_t>(Knob("SW_TREES", 24)), margins);
  return true;
}

}  // namespace shardwood::predict::gpu

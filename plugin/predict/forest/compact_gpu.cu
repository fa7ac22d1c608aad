// The GPU kernel for many dense rows and trees in the compact format.
//
// It leaves the trees to the L1 cache. Passing their hot nodes through shared memory was no quicker
// on an H100: the warps then wait for each other, and the cache shrinks.
#include "predict/forest/compact.h"
#include "predict/forest/tiles.cuh"

namespace shardwood::predict::gpu {
namespace {

/// The larger the block, the more rows share each tree while it is in the cache.
constexpr int kMaxThreads = 1024;
/// The trees that a thread walks at a time, so that their loads overlap.
constexpr int kWalks = 2;
constexpr std::uint32_t kTreesPerBarrier = 12 * kWalks;

/// Adds trees [first, last) to this thread's row.
template <Splits kSplits>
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
template <Splits kSplits>
__global__ void __launch_bounds__(kMaxThreads, 1)
    AddCompactKernel(LinkedView const trees, CompactView const compact, RawView const rows,
                     float* margins) {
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
      AddTrees<kSplits>(trees, compact, first, last, tile);
    } else {
      AddTrees<Splits::kNumericAndPresent>(trees, compact, first, last, tile);
    }
  }
  tile.StoreMargins();
}

}  // namespace

bool AddCompact(Stream& stream, LinkedView const& trees, CompactView const& compact,
                RawView const& rows, float* margins) {
  if (rows.n_rows < kManyGpuRows) return false;
  auto const gpu = PropertiesOf(stream);
  auto const shape =
      ShapeForRows(gpu, rows.n_rows, kMaxThreads, 0, RowAndMargins::RowBytes(trees.forest),
                   gpu.shared_bytes_per_block);
  if (shape.threads == 0) return false;
  auto* const kernel =
      trees.numeric ? AddCompactKernel<Splits::kNumeric> : AddCompactKernel<Splits::kAny>;
  Launch(stream, kernel, shape, trees, compact, rows, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

// The GPU kernel for many dense rows and trees in the linked format.
#include "predict/forest/linked.h"
#include "predict/forest/tiles.cuh"

namespace shardwood::predict::gpu {
namespace {

constexpr int kMaxThreads = 512;

/// One thread for each row.
template <Splits kSplits>
__global__ void __launch_bounds__(kMaxThreads, 2)
    AddLinkedKernel(LinkedView const trees, RawView const rows, float* margins) {
  extern __shared__ float tiles[];
  AwaitEarlierKernels();
  RowAndMargins const tile{tiles, trees.forest, rows, margins};
  if (!tile.HasRow()) return;
  trees.Add<4, kSplits, kWarpSize>(trees.begin, trees.end, DenseRow<kWarpSize>{tile.values},
                                   tile.margins);
  tile.StoreMargins();
}

}  // namespace

bool AddLinkedInTiles(Stream& stream, LinkedView const& trees, RawView const& rows,
                      float* margins) {
  auto const& gpu = PropertiesOf(stream);
  // Take only half of the shared memory. What is left serves as the L1 cache, which holds the top
  // levels of the trees.
  auto const shape =
      ShapeForRows(gpu, rows.n_rows, kMaxThreads, 0, RowAndMargins::RowBytes(trees.forest),
                   gpu.shared_bytes_per_block / 2);
  if (shape.threads == 0) return false;
  Launch(stream, trees.numeric ? AddLinkedKernel<Splits::kNumeric> : AddLinkedKernel<Splits::kAny>,
         shape, trees, rows, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

// The GPU kernel for many dense rows and trees in the linked format.
#include "predict/forest/linked.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {
namespace {

constexpr int kMaxThreads = 512;

/// One thread for each row. Each warp copies its 32 rows and their margins to a tile in shared
/// memory, stored as [column][lane]. Each lane then reads only its own bank, so there is no bank
/// conflict whichever features the walks ask for.
template <Splits kSplits>
__global__ void __launch_bounds__(kMaxThreads, 2)
    AddLinkedKernel(LinkedView const trees, RawView const rows, float* margins) {
  extern __shared__ float tiles[];
  AwaitEarlierKernels();
  auto const row = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= rows.n_rows) return;
  auto const n_features = trees.forest.n_features;
  auto const n_outputs = trees.forest.n_outputs;
  auto* const values = tiles + threadIdx.x / kWarpSize * kWarpSize * (n_features + n_outputs) +
                       threadIdx.x % kWarpSize;
  auto* const sums = values + n_features * kWarpSize;
  for (std::uint32_t feature = 0; feature < n_features; ++feature) {
    values[feature * kWarpSize] = rows.dense[row * rows.n_columns + feature];
  }
  for (std::uint32_t k = 0; k < n_outputs; ++k) sums[k * kWarpSize] = margins[row * n_outputs + k];
  trees.Add<4, kSplits, kWarpSize>(trees.begin, trees.end, DenseRow<kWarpSize>{values}, sums);
  for (std::uint32_t k = 0; k < n_outputs; ++k) margins[row * n_outputs + k] = sums[k * kWarpSize];
}

}  // namespace

bool AddLinkedInTiles(Stream& stream, LinkedView const& trees, RawView const& rows,
                      float* margins) {
  constexpr std::size_t kMinThreads = 128;
  auto const& gpu = PropertiesOf(stream);
  auto const row_bytes =
      (std::size_t{trees.forest.n_features} + trees.forest.n_outputs) * sizeof(float);
  // Take only half of the shared memory. What is left serves as the L1 cache, which holds the top
  // levels of the trees.
  std::size_t const budget = gpu.shared_bytes_per_block / 2;
  // Shrink the blocks until their tiles fit and every multiprocessor gets a block.
  std::size_t threads = kMaxThreads;
  while (threads > kMinThreads &&
         (threads * row_bytes > budget || threads * gpu.multiprocessors > rows.n_rows)) {
    threads /= 2;
  }
  if (threads * row_bytes > budget) return false;
  Launch(stream, trees.numeric ? AddLinkedKernel<Splits::kNumeric> : AddLinkedKernel<Splits::kAny>,
         {static_cast<unsigned>(DivRoundUp(rows.n_rows, threads)), static_cast<int>(threads),
          static_cast<int>(threads * row_bytes)},
         trees, rows, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

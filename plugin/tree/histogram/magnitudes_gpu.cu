#include <algorithm>

#include "runtime/gpu.cuh"
#include "tree/histogram/magnitudes.h"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = 512;

/// The grid is (target; chunk of rows). A block counts in shared memory first.
__global__ void __launch_bounds__(kThreads)
    MagnitudesKernel(GradientView gradients, std::size_t n_rows, std::int64_t* counts) {
  __shared__ std::uint32_t local[kClassesPerTarget];
  AwaitEarlierKernels();
  for (auto i = threadIdx.x; i < kClassesPerTarget; i += kThreads) local[i] = 0;
  __syncthreads();
  auto const* const pairs = gradients.Of(blockIdx.x);
  auto const step = std::size_t{gridDim.y} * kThreads;
#pragma unroll 4
  for (auto row = std::size_t{blockIdx.y} * kThreads + threadIdx.x; row < n_rows; row += step) {
    auto const pair = pairs[row];
    if (pair.grad != 0) atomicAdd(&local[MagnitudeClass(pair.grad)], 1);
    if (pair.hess != 0) atomicAdd(&local[kMagnitudeClasses + MagnitudeClass(pair.hess)], 1);
  }
  __syncthreads();
  for (auto i = threadIdx.x; i < kClassesPerTarget; i += kThreads) {
    if (local[i] != 0)
      AtomicAdd(counts + std::size_t{blockIdx.x} * kClassesPerTarget + i, local[i]);
  }
}

}  // namespace

void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts) {
  auto const chunks = std::min<std::size_t>(DivRoundUp(n_rows, 4 * kThreads),
                                            4 * PropertiesOf(stream).multiprocessors);
  Launch(stream, MagnitudesKernel, {{gradients.n_targets, static_cast<unsigned>(chunks)}, kThreads},
         gradients, n_rows, counts);
}

}  // namespace shardwood::gpu

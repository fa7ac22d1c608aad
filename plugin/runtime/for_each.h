// Loops that run on either back end. Only `.cu` files may include this.
//
// The body is a functor or a `[=] SHARDWOOD_HD` lambda. nvcc calls such a lambda through a pointer
// on the CPU, so give hot loops a functor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/portable.h"
#include "runtime/stream.h"
#include "runtime/test_switches.h"
#include "runtime/threads.h"

#if SHARDWOOD_CUDA
#include "runtime/gpu.cuh"
#endif

namespace shardwood {

/// Items that a CPU thread takes at a time. Pass less where an item is much work.
constexpr std::size_t kDefaultGrain = 8192;

template <std::size_t kSize>
using Totals = std::array<std::int64_t, kSize>;

namespace detail {

/// Combines the items `first`, `first + step`, ... below `end`.
template <Op kOp, std::size_t kSize, typename Body>
SHARDWOOD_HD Totals<kSize> Fold(std::size_t first, std::size_t end, std::size_t step,
                                Body const& body) {
  Totals<kSize> totals{};
  for (auto& total : totals) total = Identity(kOp);
  for (auto i = first; i < end; i += step) {
    Totals<kSize> const item = body(i);
    for (std::size_t k = 0; k < kSize; ++k) totals[k] = Combine(kOp, totals[k], item[k]);
  }
  return totals;
}

#if SHARDWOOD_CUDA
constexpr int kLoopThreads = 256;

inline LaunchShape LoopShape(Stream const& gpu, std::size_t n, std::size_t blocks_per_sm) {
  auto const most = PropertiesOf(gpu).multiprocessors * blocks_per_sm;
  return {static_cast<unsigned>(std::min(DivRoundUp(n, kLoopThreads), most)), kLoopThreads};
}

template <typename Body>
__global__ void __launch_bounds__(kLoopThreads) ForEachKernel(std::size_t n, Body const body) {
  AwaitEarlierKernels();
  auto const step = std::size_t{gridDim.x} * kLoopThreads;
  for (auto i = std::size_t{blockIdx.x} * kLoopThreads + threadIdx.x; i < n; i += step) body(i);
}

template <Op kOp, std::size_t kSize, typename Body>
__global__ void __launch_bounds__(kLoopThreads)
    AccumulateKernel(std::size_t n, Body const body, std::int64_t* out) {
  AwaitEarlierKernels();
  auto totals = Fold<kOp, kSize>(std::size_t{blockIdx.x} * kLoopThreads + threadIdx.x, n,
                                 std::size_t{gridDim.x} * kLoopThreads, body);
  for (std::size_t k = 0; k < kSize; ++k) {
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      totals[k] = Combine(kOp, totals[k], __shfl_xor_sync(kFullWarp, totals[k], distance));
    }
    if (threadIdx.x % kWarpSize == 0 && totals[k] != Identity(kOp)) {
      AtomicCombine(kOp, out + k, totals[k]);
    }
  }
}
#endif

}  // namespace detail

/// Queues `body(i)` for each i in [0, n), in any order. `stream` must be current.
template <typename Body>
void ForEach(Stream const& stream, std::size_t n, Body const& body,
             std::size_t grain = kDefaultGrain) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) {
    Launch(stream, detail::ForEachKernel<Body>, detail::LoopShape(stream, n, 64), n, body);
    return;
  }
#endif
  stream.BeginCpuLaunch();
  ParallelRanges(n, grain, [&](std::size_t begin, std::size_t end) {
    // A copy cannot alias what it writes, so its fields stay in registers.
    Body const local = body;
    for (auto i = begin; i < end; ++i) local(i);
  });
}

/// Queues combining the `Totals<kSize>` that `body(i)` returns into `out`, on the device.
template <Op kOp, std::size_t kSize, typename Body>
void Accumulate(Stream const& stream, std::size_t n, Body const& body, std::int64_t* out,
                std::size_t grain = kDefaultGrain) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) {
    Launch(stream, detail::AccumulateKernel<kOp, kSize, Body>, detail::LoopShape(stream, n, 8), n,
           body, out);
    return;
  }
#endif
  stream.BeginCpuLaunch();
  ParallelRanges(n, grain, [&](std::size_t begin, std::size_t end) {
    auto const totals = detail::Fold<kOp, kSize>(begin, end, 1, body);
    for (std::size_t k = 0; k < kSize; ++k) AtomicCombine(kOp, out + k, totals[k]);
  });
}

}  // namespace shardwood

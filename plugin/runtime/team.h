// Loops in which several threads share an item. A team is the threads that work on one item
// together: a warp on the GPU, and one thread on the CPU.
// Only `.cu` files may include this.
#pragma once

#include <cstring>

#include "runtime/for_each.h"

#if SHARDWOOD_CUDA
#include "runtime/warp_sort.cuh"
#endif

namespace shardwood {

/// Every member must reach each call. A body sees this interface on both back ends.
struct SoloTeam {
  static constexpr unsigned kSize = 1;
  /// How many items a member should load before it uses the first.
  static constexpr unsigned kBatch = 1;

  [[nodiscard]] SHARDWOOD_HD static unsigned Lane() { return 0; }
  /// Makes the members' writes visible to each other.
  SHARDWOOD_HD static void Sync() {}
  /// Whether `condition` holds for some member.
  SHARDWOOD_HD static bool Any(bool condition) { return condition; }
  /// The `value` of the member `lane`.
  template <typename T>
  SHARDWOOD_HD static T From(T value, unsigned /*lane*/) {
    return value;
  }
  /// The last member's `value`.
  template <typename T>
  SHARDWOOD_HD static T Last(T value) {
    return value;
  }
  template <typename T>
  SHARDWOOD_HD static T InclusiveSum(T value) {
    return value;
  }
  /// Every member gets the result. `combine` must not depend on the order of its operands.
  template <typename T, typename Combiner>
  SHARDWOOD_HD static T Reduce(T value, Combiner const& /*combine*/) {
    return value;
  }
};

/// A combiner for `Team::Reduce`.
struct Plus {
  template <typename T>
  SHARDWOOD_HD T operator()(T const& a, T const& b) const {
    return a + b;
  }
};

#if SHARDWOOD_CUDA
struct WarpTeam {
  static constexpr unsigned kSize = kWarpSize;
  static constexpr unsigned kBatch = 4;
  static constexpr int kPerBlock = 4;

  /// A grid with a team for each of `n` items, `n_copies` times over, and this team's item in it.
  static LaunchShape ShapeFor(std::size_t n, unsigned n_copies = 1) {
    return {{static_cast<unsigned>(DivRoundUp(n, kPerBlock)), n_copies}, kPerBlock * kWarpSize};
  }
  __device__ static std::size_t Item() {
    return std::size_t{blockIdx.x} * kPerBlock + threadIdx.x / kSize;
  }

  __device__ static unsigned Lane() { return threadIdx.x % kSize; }
  __device__ static void Sync() { __syncwarp(); }
  __device__ static bool Any(bool condition) { return __any_sync(kFullWarp, condition) != 0; }

  template <typename T>
  __device__ static T From(T value, unsigned lane) {
    static_assert(sizeof(T) % sizeof(unsigned) == 0);
    unsigned words[sizeof(T) / sizeof(unsigned)];
    memcpy(words, &value, sizeof(T));
    for (auto& word : words) word = __shfl_sync(kFullWarp, word, lane);
    memcpy(&value, words, sizeof(T));
    return value;
  }
  template <typename T>
  __device__ static T Last(T value) {
    return From(value, kSize - 1);
  }
  template <typename T>
  __device__ static T InclusiveSum(T value) {
#pragma unroll
    for (unsigned distance = 1; distance < kSize; distance *= 2) {
      auto const earlier = From(value, Lane() - distance);
      if (Lane() >= distance) value = value + earlier;
    }
    return value;
  }
  template <typename T, typename Combiner>
  __device__ static T Reduce(T value, Combiner const& combine) {
#pragma unroll
    for (unsigned distance = kSize / 2; distance > 0; distance /= 2) {
      value = combine(value, From(value, Lane() ^ distance));
    }
    return value;
  }
  /// Only a warp has this. Sorts by `<`, which must be a total order. Synchronises before and
  /// after.
  template <typename T>
  __device__ static void Sort(T* items, unsigned n) {
    __shared__ T tiles[kPerBlock][detail::kSortTileBytes / sizeof(T)];
    detail::WarpSort(items, n, tiles[threadIdx.x / kSize]);
  }
};

namespace detail {

template <typename Body>
__global__ void __launch_bounds__(WarpTeam::kPerBlock* kWarpSize)
    ForEachTeamKernel(std::size_t n, __grid_constant__ Body const body) {
  AwaitEarlierKernels();
  if (auto const i = WarpTeam::Item(); i < n) body(WarpTeam{}, i);
}

}  // namespace detail
#endif

template <typename Body>
void ForEachTeamOnCpu(Stream const& cpu, std::size_t n, Body const& body, std::size_t grain) {
  cpu.BeginCpuLaunch();
  ParallelFor(n, grain, [&](std::size_t i) { body(SoloTeam{}, i); });
}

/// Queues `body(team, i)` for each i in [0, n). `body` is a functor templated on the team.
template <typename Body>
void ForEachTeam(Stream const& stream, std::size_t n, Body const& body, std::size_t grain = 1) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) {
    return Launch(stream, detail::ForEachTeamKernel<Body>, WarpTeam::ShapeFor(n), n, body);
  }
#endif
  ForEachTeamOnCpu(stream, n, body, grain);
}

}  // namespace shardwood

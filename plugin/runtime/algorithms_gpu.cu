// The sorts and scans of algorithms.h on a GPU, with CUB.
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "runtime/algorithms.h"
#include "runtime/buffer.h"
#include "runtime/for_each.h"
#include "runtime/gpu.cuh"

namespace shardwood::gpu {
namespace {

/// CUB's protocol: one call for the size of the scratch memory, and one for the work.
template <typename Call>
void WithScratch(Stream& stream, Call const& call) {
  FaultPoint("launch");
  std::size_t bytes = 0;
  SHARDWOOD_CUDA_CHECK(call(nullptr, bytes));
  Buffer<std::byte> const scratch{stream, bytes};
  SHARDWOOD_CUDA_CHECK(call(scratch.Data(), bytes));
}

template <typename Key>
void Sort(Stream& stream, std::span<Key> keys, Key* spare_keys, std::span<std::uint32_t> values,
          int key_bits) {
  Buffer<std::uint32_t> const spare_values{stream, values.size()};
  cub::DoubleBuffer key_sides{keys.data(), spare_keys};
  cub::DoubleBuffer value_sides{values.data(), spare_values.Data()};
  WithScratch(stream, [&](void* scratch, std::size_t& bytes) {
    return values.empty()
               ? cub::DeviceRadixSort::SortKeys(scratch, bytes, key_sides, keys.size(), 0, key_bits,
                                                CudaStreamOf(stream))
               : cub::DeviceRadixSort::SortPairs(scratch, bytes, key_sides, value_sides,
                                                 keys.size(), 0, key_bits, CudaStreamOf(stream));
  });
  if (key_sides.Current() != keys.data()) {
    stream.CopyFrom(stream, keys.data(), key_sides.Current(), keys.size_bytes());
    stream.CopyFrom(stream, values.data(), value_sides.Current(), values.size_bytes());
  }
}

constexpr int kRunThreads = 512;

/// A block sorts one short run. Places past the end get the highest key, which stays there.
__global__ void __launch_bounds__(kRunThreads) SortRunKernel(std::uint32_t* keys, std::size_t n) {
  constexpr int kItems = kShortRun / kRunThreads;
  using BlockSort = cub::BlockRadixSort<std::uint32_t, kRunThreads, kItems>;
  __shared__ BlockSort::TempStorage scratch;
  AwaitEarlierKernels();
  auto const place = [](int k) { return blockIdx.x * kShortRun + k * kRunThreads + threadIdx.x; };
  std::uint32_t own[kItems];
#pragma unroll
  for (int k = 0; k < kItems; ++k) own[k] = place(k) < n ? keys[place(k)] : UINT32_MAX;
  BlockSort{scratch}.SortBlockedToStriped(own);
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    if (place(k) < n) keys[place(k)] = own[k];
  }
}

template <typename From, typename To>
struct Convert {
  From const* from;
  To* to;

  SHARDWOOD_HD void operator()(std::size_t i) const { to[i] = static_cast<To>(from[i]); }
};

}  // namespace

void SortPairs(Stream& stream, std::span<std::uint64_t> keys, std::span<std::uint32_t> values,
               int key_bits) {
  if (key_bits > 32) {
    Buffer<std::uint64_t> const spare{stream, keys.size()};
    return Sort(stream, keys, spare.Data(), values, key_bits);
  }
  // Short keys need half the spare memory, and half the traffic.
  Buffer<std::uint32_t> const narrow{stream, keys.size()};
  ForEach(stream, keys.size(), Convert<std::uint64_t, std::uint32_t>{keys.data(), narrow.Data()});
  Sort(stream, narrow.Span(), reinterpret_cast<std::uint32_t*>(keys.data()), values, key_bits);
  ForEach(stream, keys.size(), Convert<std::uint32_t, std::uint64_t>{narrow.Data(), keys.data()});
}

void SortInRuns(Stream& stream, std::span<std::uint32_t> keys, std::size_t run) {
  if (run == kShortRun) {
    auto const n_runs = static_cast<unsigned>(DivRoundUp(keys.size(), run));
    return Launch(stream, SortRunKernel, {n_runs, kRunThreads}, keys.data(), keys.size());
  }
  Buffer<std::uint32_t> const spare{stream, keys.size()};
  Sort(stream, keys, spare.Data(), {}, 32);
}

void ExclusiveSum(Stream& stream, std::span<std::int64_t> values) {
  WithScratch(stream, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values.data(), values.size(),
                                         CudaStreamOf(stream));
  });
}

}  // namespace shardwood::gpu

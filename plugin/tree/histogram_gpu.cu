// Histograms on the GPU.
//
// A block sums 32 features and 256 bins in shared memory, laid out [bin][gradient or hessian]
// [feature], so that each feature owns a bank. A thread reads 16 cells of a row at once, and each
// lane takes its cells in another order, so that no two lanes ever meet in a bank.
//
// The cells have 32 bits, because 64-bit shared atomics are ten times slower. An atomic's old value
// shows a wrap, and that rare carry goes straight to the 64-bit global sum. Wide gradients take one
// pass for each of their digits.
#include "runtime/gpu.cuh"
#include "tree/histogram.h"
#include "tree/histogram_chunks.cuh"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = kHistogramThreads;
constexpr int kBlocksPerSm = 2;
constexpr std::uint32_t kWindowBins = 256;
constexpr std::uint32_t kGroupFeatures = kWarpSize;
constexpr std::uint32_t kCellsPerThread = 16;
constexpr int kSharedBytes = kWindowBins * kGroupFeatures * 2 * sizeof(std::uint32_t);
/// With more windows than this, rows seldom meet in a bin, and global atomics are quicker.
constexpr std::uint32_t kMostWindows = 8;
/// Flushing a block's table takes about as long as adding this many rows.
constexpr std::uint32_t kFlushRows = 512;
constexpr int kWideDigits = 3;

/// 16 cells of a row as bytes, which for wider codes are relative to a window of bins.
struct Cells {
  std::uint32_t words[4];
  std::uint32_t inside;  ///< A bit for each cell that lies in the window.
};

template <typename Code>
struct RowData {
  uint4 codes[sizeof(Code)];
  GradientPair pair;

  __device__ Cells InWindow(std::uint32_t window) const {
    if constexpr (sizeof(Code) == 1) {
      return {{codes[0].x, codes[0].y, codes[0].z, codes[0].w}, ~0U};
    } else {
      std::uint32_t const pairs[] = {codes[0].x, codes[0].y, codes[0].z, codes[0].w,
                                     codes[1].x, codes[1].y, codes[1].z, codes[1].w};
      Cells cells{};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        cells.words[i] = __byte_perm(pairs[2 * i], pairs[2 * i + 1], 0x6420);
        auto const same =
            __vcmpeq4(__byte_perm(pairs[2 * i], pairs[2 * i + 1], 0x7531), window * 0x01010101U);
        cells.inside |= ((same & 0x08040201U) * 0x01010101U >> 24) << 4 * i;
      }
      return cells;
    }
  }
};

/// One digit of a gradient or hessian, with the old values at which adding it wraps a cell.
struct Addend {
  std::int32_t value;
  std::uint32_t first_wrapping;
  std::uint32_t n_wrapping;

  __device__ Addend(std::int64_t units, bool wide, int shift) {
    auto const magnitude = static_cast<std::uint64_t>(units < 0 ? -units : units);
    n_wrapping =
        static_cast<std::uint32_t>(wide ? (magnitude >> shift) % (1U << kNarrowBits) : magnitude);
    value = static_cast<std::int32_t>(units < 0 ? -n_wrapping : n_wrapping);
    first_wrapping = 0x80000000U - (units < 0 ? 0 : n_wrapping);
  }
  __device__ bool Wraps(std::uint32_t old) const { return old - first_wrapping < n_wrapping; }
  __device__ std::int64_t Carry() const { return value < 0 ? -(1LL << 32) : 1LL << 32; }
};

/// Where a block's table goes in the global histogram.
struct Destination {
  Feature const* features;  ///< From the block's first.
  std::uint32_t n_features;
  std::uint32_t lane_mask;  ///< With 16 features or fewer, the table holds each twice.
  std::uint32_t window;
  Sum* histogram;
  int shift;

  /// Padding, and the code for missing values, have no place.
  __device__ Feature FeatureOf(std::uint32_t lane) const {
    return (lane & lane_mask) < n_features ? features[lane & lane_mask] : Feature{};
  }
  __device__ void Add(Feature feature, std::uint32_t code, bool is_hess,
                      std::int64_t amount) const {
    auto const bin = window * kWindowBins + code;
    if (bin >= feature.n_bins) return;
    auto& cell = histogram[feature.first_bin + bin];
    AtomicAdd(is_hess ? &cell.hess : &cell.grad, amount << shift);
  }
};

__device__ void SwapIf(bool condition, std::uint32_t& a, std::uint32_t& b) {
  auto const first = a;
  a = condition ? b : a;
  b = condition ? first : b;
}

template <typename Code>
__device__ void AddCells(Cells cells, Addend grad, Addend hess, char* table,
                         Destination const& destination) {
  // At turn j this thread takes its cell j ^ turn_mask.
  auto const lane = threadIdx.x % kWarpSize;
  auto const turn_mask = lane / 2;
  auto const first_offset = (lane % 2 * kCellsPerThread + turn_mask) * 4;
  auto& words = cells.words;
  SwapIf(turn_mask & 4, words[0], words[1]);
  SwapIf(turn_mask & 4, words[2], words[3]);
  SwapIf(turn_mask & 8, words[0], words[2]);
  SwapIf(turn_mask & 8, words[1], words[3]);
#pragma unroll
  for (int w = 0; w < 4; ++w) {
    auto const word = __byte_perm(words[w], 0, 0x3210 ^ turn_mask % 4 * 0x1111);
    auto const offset_of = [&](int b) {
      return __byte_perm(word, first_offset, 0x5504 + 16 * b) ^ (4 * (4 * w + b));
    };
    std::uint32_t old_grad[4];
    std::uint32_t old_hess[4];
#pragma unroll
    for (int b = 0; b < 4; ++b) {
      auto* const cell = reinterpret_cast<std::uint32_t*>(table + offset_of(b));
      bool const inside = sizeof(Code) == 1 || (cells.inside >> ((4 * w + b) ^ turn_mask)) % 2 != 0;
      old_grad[b] = inside ? atomicAdd(cell, grad.value) : 0;
      old_hess[b] = inside ? atomicAdd(cell + kGroupFeatures, hess.value) : 0;
    }
    auto const nearest = [](std::uint32_t const(&old)[4], Addend addend) {
      auto const from = addend.first_wrapping;
      return min(min(old[0] - from, old[1] - from), min(old[2] - from, old[3] - from));
    };
    if (nearest(old_grad, grad) >= grad.n_wrapping && nearest(old_hess, hess) >= hess.n_wrapping) {
      continue;
    }
#pragma unroll
    for (int b = 0; b < 4; ++b) {
      if (!grad.Wraps(old_grad[b]) && !hess.Wraps(old_hess[b])) continue;
      auto const feature = destination.FeatureOf(offset_of(b) % 256 / 4);
      if (grad.Wraps(old_grad[b]))
        destination.Add(feature, offset_of(b) / 256, false, grad.Carry());
      if (hess.Wraps(old_hess[b])) destination.Add(feature, offset_of(b) / 256, true, hess.Carry());
    }
  }
}

/// Empties the table. Four lanes share a feature, so that they fill a 32-byte sector.
__device__ void Flush(std::int32_t* table, Destination const& destination) {
  constexpr std::uint32_t kBinsAtOnce = kThreads / (2 * kGroupFeatures);
  auto const lane = threadIdx.x / 4 % kGroupFeatures;
  bool const is_hess = threadIdx.x % 2 != 0;
  auto const feature = destination.FeatureOf(lane);
  auto const first_code = threadIdx.x / (4 * kGroupFeatures) * 2 + threadIdx.x / 2 % 2;
#pragma unroll 8
  for (std::uint32_t turn = 0; turn < kWindowBins / kBinsAtOnce; ++turn) {
    auto const code = first_code + turn * kBinsAtOnce;
    auto& cell = table[(2 * code + is_hess) * kGroupFeatures + lane];
    auto const value = cell;
    if (value == 0) continue;
    cell = 0;
    destination.Add(feature, code, is_hess, value);
  }
}

/// The grid is (group, window and target; chunk; shard).
template <typename Code>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    SharedKernel(__grid_constant__ TreeView const tree, Jobs jobs, std::uint32_t n_windows) {
  extern __shared__ uint4 table[];
  auto const n_groups = DivRoundUp(tree.n_features, kGroupFeatures);
  auto const first_feature = blockIdx.x % n_groups * kGroupFeatures;
  auto const window = blockIdx.x / n_groups % n_windows;
  auto const target = blockIdx.x / n_groups / n_windows;
  auto const& shard = tree.shards[blockIdx.z];
  auto const stride = shard.bins.stride;
  auto const threads_per_row = min(stride, kGroupFeatures) / kCellsPerThread;
  auto const rows_at_once = kThreads / threads_per_row;
  auto const* const codes = static_cast<Code const*>(shard.bins.rows) + first_feature +
                            threadIdx.x % threads_per_row * kCellsPerThread;
  auto const* const pairs = tree.gradients.Of(target) + shard.offset;
  auto const* const list = tree.lists + shard.offset;
  auto const scale = tree.scales[target];
  Destination destination{tree.features + first_feature, tree.n_features - first_feature,
                          threads_per_row * kCellsPerThread - 1, window};
  if (sizeof(Code) > 1 &&
      !__syncthreads_or(destination.FeatureOf(threadIdx.x).n_bins > window * kWindowBins)) {
    return;
  }

  auto const clear = [&] {
    for (auto i = threadIdx.x; i < kSharedBytes / sizeof(uint4); i += kThreads) table[i] = {};
  };
  auto const add_rows = [&](std::uint32_t begin, std::uint32_t end) {
    // A row's number is fetched two turns ahead, and its data one turn ahead.
    auto const row_at = [&](std::uint32_t i) {
      return jobs.IsRoot() ? min(i, end - 1) : list[min(i, end - 1)];
    };
    auto const fetch = [&](std::uint32_t row) {
      RowData<Code> data;
      auto const* const from = reinterpret_cast<uint4 const*>(codes + std::size_t{row} * stride);
#pragma unroll
      for (std::size_t i = 0; i < sizeof(Code); ++i) data.codes[i] = __ldg(from + i);
      data.pair = pairs[row];
      return data;
    };
    auto i = begin + threadIdx.x / threads_per_row;
    auto next_row = row_at(i + rows_at_once);
    auto next = fetch(row_at(i));
    for (; i < end; i += rows_at_once) {
      auto const data = next;
      next = fetch(next_row);
      next_row = row_at(i + 2 * rows_at_once);
      auto const units = scale.ToUnits(data.pair);
      Addend const grad{units.grad, scale.wide, destination.shift};
      Addend const hess{units.hess, scale.wide, destination.shift};
      if (grad.value == 0 && hess.value == 0) continue;
      AddCells<Code>(data.InWindow(window), grad, hess, reinterpret_cast<char*>(table),
                     destination);
    }
  };
  ForEachPiece<kFlushRows>(tree, jobs, table, clear,
                           [&](std::uint32_t node, std::uint32_t begin, std::uint32_t end) {
                             destination.histogram = tree.Histogram(tree.nodes[node].slot, target);
#pragma unroll 1
                             for (int digit = 0; digit < (scale.wide ? kWideDigits : 1); ++digit) {
                               destination.shift = digit * kNarrowBits;
                               add_rows(begin, end);
                               __syncthreads();
                               Flush(reinterpret_cast<std::int32_t*>(table), destination);
                               __syncthreads();
                             }
                           });
}

/// For sparse bins and for very many bins: a warp a row, straight into the global histogram.
/// The grid is (target; chunk; shard).
__global__ void __launch_bounds__(kThreads)
    GlobalKernel(__grid_constant__ TreeView const tree, Jobs jobs) {
  __shared__ uint4 scratch[64];
  auto const shard = tree.shards[blockIdx.z];
  auto const scale = tree.scales[blockIdx.x];
  auto const lane = threadIdx.x % kWarpSize;
  ForEachPiece<kThreads / kWarpSize>(
      tree, jobs, scratch, [] {},
      [&](std::uint32_t node, std::uint32_t begin, std::uint32_t end) {
        auto* const histogram = tree.Histogram(tree.nodes[node].slot, blockIdx.x);
        for (auto i = begin + threadIdx.x / kWarpSize; i < end; i += kThreads / kWarpSize) {
          std::size_t const row = jobs.IsRoot() ? i : tree.lists[shard.offset + i];
          auto const units = scale.ToUnits(tree.gradients.Of(blockIdx.x)[shard.offset + row]);
          if (units == Sum{0, 0}) continue;
          // Two lanes share a cell, so that its two atomics travel together.
          auto const add = [&](std::uint32_t bin) {
            AtomicAdd(lane % 2 == 0 ? &histogram[bin].grad : &histogram[bin].hess,
                      lane % 2 == 0 ? units.grad : units.hess);
          };
          auto const& bins = shard.bins;
          if (tree.format == BinFormat::kSparse) {
            for (auto at = bins.offsets[row] + lane / 2; at < bins.offsets[row + 1];
                 at += kWarpSize / 2) {
              add(bins.entries[at]);
            }
            continue;
          }
          for (auto index = lane / 2; index < tree.n_features; index += kWarpSize / 2) {
            auto const code =
                static_cast<std::uint16_t const*>(bins.rows)[row * bins.stride + index];
            if (code < tree.features[index].n_bins) add(tree.features[index].first_bin + code);
          }
        }
      });
}

__global__ void __launch_bounds__(kThreads)
    MagnitudesKernel(GradientView gradients, std::size_t n_rows, std::int64_t* counts) {
  __shared__ std::uint32_t local[kClassesPerTarget];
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

void BuildHistograms(Device& device, TreeView const& tree, Jobs jobs) {
  auto const& gpu = PropertiesOf(device);
  auto const n_windows = DivRoundUp(tree.most_bins, kWindowBins);
  if (tree.format == BinFormat::kSparse || n_windows > kMostWindows) {
    auto const chunks = DivRoundUp(4U * gpu.multiprocessors, tree.n_shards);
    Launch(device, GlobalKernel, {{tree.nodes.n_targets, chunks, tree.n_shards}, kThreads}, tree,
           jobs);
    return;
  }
  // As many chunks as fill the GPU once. Where that is few, more waves even out the last.
  auto const tables =
      DivRoundUp(tree.n_features, kGroupFeatures) * n_windows * tree.nodes.n_targets;
  auto const resident = static_cast<std::size_t>(gpu.multiprocessors) *
                        std::min(kBlocksPerSm, gpu.shared_bytes_per_multiprocessor / kSharedBytes);
  auto const per_chunk = std::size_t{tables} * tree.n_shards;
  auto chunks = resident / per_chunk;
  if (chunks * per_chunk < resident * 7 / 8) chunks = DivRoundUp(4 * resident, per_chunk);
  LaunchShape const shape{
      {tables, static_cast<unsigned>(chunks), tree.n_shards}, kThreads, kSharedBytes};
  Launch(
      device,
      tree.format == BinFormat::kBytes ? SharedKernel<std::uint8_t> : SharedKernel<std::uint16_t>,
      shape, tree, jobs, n_windows);
}

void CountMagnitudes(Device& device, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts) {
  auto const chunks = std::min<std::size_t>(DivRoundUp(n_rows, 4 * kThreads),
                                            4 * PropertiesOf(device).multiprocessors);
  Launch(device, MagnitudesKernel, {{gradients.n_targets, static_cast<unsigned>(chunks)}, kThreads},
         gradients, n_rows, counts);
}

}  // namespace shardwood::gpu

// Histograms on the GPU.
//
// For dense bins, a block sums a chunk of rows for a few features in shared memory, and adds the
// result to the global histogram. histogram_tables.cuh does the summing, and histogram_chunks.cuh
// shares the rows among the blocks. Sparse bins go straight to the global histogram.
#include <type_traits>

#include "runtime/gpu.cuh"
#include "tree/histogram/histogram.h"
#include "tree/histogram/histogram_chunks.cuh"
#include "tree/histogram/histogram_tables.cuh"
#include "tree/histogram/laps.h"
#include "tree/histogram/occupancy.h"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = kHistogramThreads;
constexpr int kBlocksPerSm = 2;
/// Flushing a block's table takes about as long as adding this many rows.
constexpr std::uint32_t kFlushRows = 512;

/// Adds the `RestOf` a wide gradient straight to the global histogram, for those of a thread's
/// codes that belong to its block's table.
template <typename Code>
__device__ void AddRest(TreeView const& tree, std::uint32_t first_code, uint4 codes,
                        GradientSum rest, GradientSum* histogram) {
  constexpr int kBits = 8 * sizeof(Code);
  auto const* const starts = tree.table_starts + blockIdx.x % tree.n_tables;
#pragma unroll 1
  for (auto i = first_code; i < first_code + sizeof(codes) / sizeof(Code); ++i) {
    auto const code = static_cast<Code>(codes.x);
    codes = {__funnelshift_r(codes.x, codes.y, kBits), __funnelshift_r(codes.y, codes.z, kBits),
             __funnelshift_r(codes.z, codes.w, kBits), codes.w >> kBits};
    if (i < starts[0] || i >= starts[1] || code >= tree.features[i].n_bins) continue;
    auto& bin = histogram[tree.features[i].first_bin + code];
    AtomicAdd(&bin.grad, rest.grad);
    AtomicAdd(&bin.hess, rest.hess);
  }
}

/// The grid is (table, target and tree; chunk; shard). Blocks that read the same rows, as those of
/// all roots do, thus run at the same time and find them in the cache.
template <typename Table, bool kInLaps>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    SharedKernel(__grid_constant__ TreeView const trees, SplitBatch batch, std::uint32_t n_laps) {
  extern __shared__ uint4 cells[];
  AwaitEarlierKernels();
  auto const tree = trees.OfTree(blockIdx.x / trees.n_tables / trees.nodes.n_targets);
  auto const target = blockIdx.x / trees.n_tables % trees.nodes.n_targets;
  auto const& shard = tree.shards[blockIdx.z];
  auto const stride = shard.bins.stride;
  Table const table{tree, stride, blockIdx.x % tree.n_tables,
                    reinterpret_cast<std::uint32_t*>(cells)};
  auto const rows_at_once = kThreads / table.threads_per_row;
  auto const own_row = threadIdx.x / table.threads_per_row;
  auto const* const codes =
      KeptGlobal(static_cast<typename Table::Code const*>(shard.bins.rows) + table.first_code);
  auto const* const pairs = KeptGlobal(tree.gradients.Of(target) + shard.offset);
  auto const* const list = KeptGlobal(tree.row_lists + shard.offset);
  auto const scale = tree.scales[target];

  auto const clear = [&] {
    for (auto i = threadIdx.x; i < kTableBytes / sizeof(uint4); i += kThreads) cells[i] = {};
  };
  // Adds the rows `row_at(i)`, for i in [begin, end).
  auto const add_rows = [&](auto is_wide, std::uint32_t begin, std::uint32_t end,
                            auto const& row_at, Destination const& to) {
    struct Row {
      uint4 codes;
      GradientPair pair;
    };
    // To hide the latency of memory, a row's number is loaded two iterations ahead and its data one
    // ahead. Loads past the end repeat the last row, which needs no branch.
    auto const number = [&](std::uint32_t i) { return row_at(min(i, end - 1)); };
    auto const fetch = [&](std::uint32_t row) {
      return Row{__ldg(reinterpret_cast<uint4 const*>(codes + std::size_t{row} * stride)),
                 pairs[row]};
    };
    auto i = begin + own_row;
    auto next_row = number(i + rows_at_once);
    auto next = fetch(number(i));
    for (; i < end; i += rows_at_once) {
      auto const row = next;
      next = fetch(next_row);
      next_row = number(i + 2 * rows_at_once);
      auto const units = scale.ToUnits(row.pair);
      Addends const addends{units, is_wide, to.shift};
      if (is_wide && to.shift > 0 && HasRest(units)) {
        AddRest<typename Table::Code>(tree, table.first_code, row.codes, RestOf(units),
                                      to.histogram);
      }
      if ((addends.grad.value | addends.hess.value) != 0) table.Add(row.codes, addends, to);
    }
  };
  auto const add_digits = [&](std::uint32_t node, std::uint32_t begin, std::uint32_t end,
                              auto const& row_at) {
    auto const add_digit = [&](auto is_wide, int shift) {
      Destination const to{tree.Histogram(tree.nodes[node].slot, target), shift};
      if (own_row < rows_at_once) add_rows(is_wide, begin, end, row_at, to);
      __syncthreads();
      table.Flush(to);
      __syncthreads();
    };
    if (!scale.wide) return add_digit(std::false_type{}, 0);
#pragma unroll 1
    for (int shift = 0; shift <= kNarrowBits; shift += kNarrowBits) {
      add_digit(std::true_type{}, shift);
    }
  };
  auto const add_piece = [&](std::uint32_t node, std::uint32_t begin, std::uint32_t end) {
    if constexpr (kInLaps) {
      auto const range = tree.Range(node, blockIdx.z);
      Laps const laps{range.end - range.begin, begin - range.begin, end - range.begin, n_laps};
      if (laps.Count() == 0) return;
      // A right child's list was filled from the back.
      auto const first = node % 2 == 0 ? range.begin : range.end - 1;
      auto const step = node % 2 == 0 ? 1U : ~0U;
      add_digits(node, 0, laps.Count(),
                 [&](std::uint32_t i) { return list[first + step * laps[i]]; });
    } else {
      add_digits(node, begin, end, [&](std::uint32_t i) { return batch.IsRoot() ? i : list[i]; });
    }
  };
  ForEachPiece<kFlushRows>(tree, batch, cells, clear, add_piece);
}

/// The range of sparse bins that one launch adds to.
struct Window {
  std::uint32_t first;
  std::uint32_t count;
};

/// For sparse bins, whose trees grow one at a time. Each warp takes a row and adds it straight to
/// the global histogram. The grid is (target; chunk; shard).
__global__ void __launch_bounds__(kThreads)
    GlobalKernel(__grid_constant__ TreeView const tree, SplitBatch batch, Window window) {
  __shared__ uint4 scratch[64];
  AwaitEarlierKernels();
  auto const shard = tree.shards[blockIdx.z];
  auto const scale = tree.scales[blockIdx.x];
  auto const lane = threadIdx.x % kWarpSize;
  ForEachPiece<kThreads / kWarpSize>(
      tree, batch, scratch, [] {},
      [&](std::uint32_t node, std::uint32_t begin, std::uint32_t end) {
        auto* const histogram = tree.Histogram(tree.nodes[node].slot, blockIdx.x);
        auto* const occupancy = lane % 2 == 0 ? BitmapToUpdate(tree, node) : nullptr;
        for (auto i = begin + threadIdx.x / kWarpSize; i < end; i += kThreads / kWarpSize) {
          std::size_t const row = batch.IsRoot() ? i : tree.row_lists[shard.offset + i];
          auto const units = scale.ToUnits(tree.gradients.Of(blockIdx.x)[shard.offset + row]);
          if (units == GradientSum{0, 0}) continue;
          // Even lanes add the gradient and odd lanes the hessian. The two are neighbours in
          // memory, so their atomics travel in one transaction.
          auto const add = [&](std::uint32_t bin) {
            AtomicAdd(lane % 2 == 0 ? &histogram[bin].grad : &histogram[bin].hess,
                      lane % 2 == 0 ? units.grad : units.hess);
            if (occupancy != nullptr) AtomicOr(occupancy + bin / kBinsPerWord, OccupancyBit(bin));
          };
          auto const& bins = shard.bins;
          constexpr int kBatch = 4;
          constexpr int kCells = kWarpSize / 2;
          auto const last = bins.offsets[row + 1];
          for (auto at = bins.offsets[row] + lane / 2; at < last; at += kBatch * kCells) {
            std::uint32_t loaded[kBatch];
#pragma unroll
            for (int k = 0; k < kBatch; ++k) {
              loaded[k] =
                  at + k * kCells < last ? __ldcs(bins.entries + at + k * kCells) : kMissingBin;
            }
#pragma unroll
            for (auto const bin : loaded) {
              // One unsigned comparison tests both ends, and also drops `kMissingBin`.
              if (bin - window.first < window.count) add(bin);
            }
          }
        }
      });
}

/// The root adds to each sparse bin many times, which is quicker while the bin stays in the L2
/// cache. So the bins are cut into windows that fit there, with a launch for each. Every launch
/// reads all rows again, so more than a few windows do not pay.
std::uint32_t WindowsForRoot(GpuProperties const& gpu, TreeView const& tree) {
  constexpr std::size_t kMostWindows = 4;
  int cache_bytes = 0;
  SHARDWOOD_CUDA_CHECK(
      cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, gpu.physical_ordinal));
  auto const n_windows = DivRoundUp(tree.SlotSize() * sizeof(GradientSum), cache_bytes / 5 * 3);
  return n_windows <= kMostWindows ? static_cast<std::uint32_t>(n_windows) : 1;
}

/// Into how many chunks `SharedKernel` cuts the rows, if it has `per_chunk` blocks for each.
std::size_t CountChunks(GpuProperties const& gpu, TreeView const& tree, SplitBatch batch,
                        std::size_t per_chunk, int n_spared) {
  // Take as many as fill the GPU with one wave of blocks. If rounding down leaves more than an
  // eighth of it idle, or if some blocks would have more work than others, take more waves: two, or
  // four where the tables differ.
  std::size_t const n_sms = std::max(1, gpu.multiprocessors - n_spared);
  auto const wave =
      n_sms * std::min(kBlocksPerSm, gpu.shared_bytes_per_multiprocessor / kTableBytes);
  auto const fills = [&](std::size_t n_waves) {
    return n_waves * wave % per_chunk <= n_waves * wave / 8;
  };
  bool const tables_differ = tree.format == BinFormat::kShorts && tree.n_tables > 1;
  bool const trees_differ = tree.trees.count > 1 && !batch.IsRoot();
  auto filling = DivRoundUp(4 * wave, per_chunk);
  if (!tables_differ && fills(2)) filling = 2 * wave / per_chunk;
  if (!tables_differ && !trees_differ && fills(1)) filling = wave / per_chunk;

  // With few rows, that many blocks would spend their time flushing. After the root, about a third
  // of the rows are listed.
  auto const worthwhile = tree.most_rows / (batch.IsRoot() ? 1 : 3) / (8 * kFlushRows);
  if (worthwhile >= filling) return filling;
  if (worthwhile * per_chunk >= wave) return worthwhile;
  // About one block for each multiprocessor. A few more would keep all the others waiting.
  auto const one_each = n_sms / per_chunk;
  return one_each * per_chunk >= n_sms * 3 / 4 ? one_each : DivRoundUp(n_sms, per_chunk);
}

/// Into how many laps `SharedKernel` cuts the row lists. 0 where laps were measured not to pay.
std::uint32_t CountLaps(TreeView const& tree, SplitBatch batch, std::size_t n_chunks) {
  constexpr std::size_t kLapBytes = std::size_t{12} << 20;  // It stays in the L2 cache.
  constexpr std::size_t kLeastLaps = 12;
  auto const row_bytes = PaddedColumns(tree.n_features) + sizeof(GradientPair);
  auto const n_laps = static_cast<std::uint32_t>(tree.most_rows * row_bytes / kLapBytes);
  if (batch.IsRoot() || tree.format != BinFormat::kBytes || n_laps < kLeastLaps ||
      tree.n_features > 2 * kTableFeatures || tree.trees.count * tree.nodes.n_targets > 1) {
    return 0;
  }
  auto const largest_piece = (tree.most_rows + std::size_t{batch.Nodes()} * kFlushRows) / n_chunks;
  return std::max(n_laps, Laps::Fewest(largest_piece + 1));
}

}  // namespace

void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch, int n_spared) {
  auto const& gpu = PropertiesOf(stream);
  if (tree.format == BinFormat::kSparse) {
    auto const chunks = DivRoundUp(4U * gpu.multiprocessors, tree.n_shards);
    auto const n_windows = batch.IsRoot() ? WindowsForRoot(gpu, tree) : 1;
    auto const size = DivRoundUp(tree.n_bins, n_windows);
    for (std::uint32_t i = 0; i < n_windows; ++i) {
      Launch(stream, GlobalKernel, {{tree.nodes.n_targets, chunks, tree.n_shards}, kThreads}, tree,
             batch, Window{i * size, size});
    }
    return;
  }
  auto const tables = tree.n_tables * tree.nodes.n_targets * tree.trees.count;
  auto const chunks = CountChunks(gpu, tree, batch, std::size_t{tables} * tree.n_shards, n_spared);
  LaunchShape const shape{
      {tables, static_cast<unsigned>(chunks), tree.n_shards}, kThreads, kTableBytes};
  auto const n_laps = CountLaps(tree, batch, chunks);
  auto* const kernel = tree.format == BinFormat::kShorts ? SharedKernel<ShortTable, false>
                       : n_laps > 0                      ? SharedKernel<ByteTable, true>
                                                         : SharedKernel<ByteTable, false>;
  Launch(stream, kernel, shape, tree, batch, n_laps);
}

}  // namespace shardwood::gpu

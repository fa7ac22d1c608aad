// Histograms on the GPU.
//
// For dense bins, a block sums a chunk of rows for a few features in shared memory, and adds the
// result to the global histogram. histogram_tables.cuh does the summing, and histogram_chunks.cuh
// shares the rows among the blocks. Sparse bins go straight to the global histogram.
#include "runtime/gpu.cuh"
#include "tree/histogram/histogram.h"
#include "tree/histogram/histogram_chunks.cuh"
#include "tree/histogram/histogram_tables.cuh"
#include "tree/histogram/occupancy.h"

namespace shardwood::gpu {
namespace {

constexpr int kThreads = kHistogramThreads;
constexpr int kBlocksPerSm = 2;
/// Flushing a block's table takes about as long as adding this many rows.
constexpr std::uint32_t kFlushRows = 512;
/// A wide gradient is summed as this many digits of `kNarrowBits` bits.
constexpr int kWideDigits = 3;

/// The grid is (table, target and tree; chunk; shard). Blocks that read the same rows, as those of
/// all roots do, thus run at the same time and find them in the cache.
template <typename Table>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    SharedKernel(__grid_constant__ TreeView const trees, SplitBatch batch) {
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
      static_cast<typename Table::Code const*>(shard.bins.rows) + table.first_code;
  auto const* const pairs = tree.gradients.Of(target) + shard.offset;
  auto const* const list = tree.row_lists + shard.offset;
  auto const scale = tree.scales[target];

  auto const clear = [&] {
    for (auto i = threadIdx.x; i < kTableBytes / sizeof(uint4); i += kThreads) cells[i] = {};
  };
  auto const add_rows = [&](std::uint32_t begin, std::uint32_t end, Destination const& to) {
    struct Row {
      uint4 codes;
      GradientPair pair;
    };
    // To hide the latency of memory, a row's number is loaded two iterations ahead and its data one
    // ahead. Loads past the end repeat the last row, which needs no branch.
    auto const row_at = [&](std::uint32_t i) {
      return batch.IsRoot() ? min(i, end - 1) : list[min(i, end - 1)];
    };
    auto const fetch = [&](std::uint32_t row) {
      return Row{__ldg(reinterpret_cast<uint4 const*>(codes + std::size_t{row} * stride)),
                 pairs[row]};
    };
    auto i = begin + own_row;
    auto next_row = row_at(i + rows_at_once);
    auto next = fetch(row_at(i));
    for (; i < end; i += rows_at_once) {
      auto const row = next;
      next = fetch(next_row);
      next_row = row_at(i + 2 * rows_at_once);
      auto const units = scale.ToUnits(row.pair);
      Addend const grad{units.grad, scale.wide, to.shift};
      Addend const hess{units.hess, scale.wide, to.shift};
      if (grad.value != 0 || hess.value != 0) table.Add(row.codes, grad, hess, to);
    }
  };
  auto const add_piece = [&](std::uint32_t node, std::uint32_t begin, std::uint32_t end) {
    auto* const histogram = tree.Histogram(tree.nodes[node].slot, target);
#pragma unroll 1
    for (int digit = 0; digit < (scale.wide ? kWideDigits : 1); ++digit) {
      Destination const to{histogram, digit * kNarrowBits};
      if (own_row < rows_at_once) add_rows(begin, end, to);
      __syncthreads();
      table.Flush(to);
      __syncthreads();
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
                        std::size_t per_chunk) {
  // Take as many as fill the GPU with one wave of blocks. If rounding down leaves more than an
  // eighth of it idle, or if some blocks would have more work than others, take four waves instead.
  std::size_t const n_sms = gpu.multiprocessors;
  auto const wave =
      n_sms * std::min(kBlocksPerSm, gpu.shared_bytes_per_multiprocessor / kTableBytes);
  bool const is_uneven = (tree.trees.count > 1 && !batch.IsRoot()) ||
                         (tree.format == BinFormat::kShorts && tree.n_tables > 1);
  auto filling = wave / per_chunk;
  if (is_uneven || filling * per_chunk < wave * 7 / 8) filling = DivRoundUp(4 * wave, per_chunk);

  // With few rows, that many blocks would spend their time flushing. After the root, about a third
  // of the rows are listed.
  auto const worthwhile = tree.most_rows / (batch.IsRoot() ? 1 : 3) / (8 * kFlushRows);
  if (worthwhile >= filling) return filling;
  if (worthwhile * per_chunk >= wave) return worthwhile;
  // About one block for each multiprocessor. A few more would keep all the others waiting.
  auto const one_each = n_sms / per_chunk;
  return one_each * per_chunk >= n_sms * 3 / 4 ? one_each : DivRoundUp(n_sms, per_chunk);
}

}  // namespace

void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch) {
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
  auto const chunks = CountChunks(gpu, tree, batch, std::size_t{tables} * tree.n_shards);
  LaunchShape const shape{
      {tables, static_cast<unsigned>(chunks), tree.n_shards}, kThreads, kTableBytes};
  Launch(stream,
         tree.format == BinFormat::kBytes ? SharedKernel<ByteTable> : SharedKernel<ShortTable>,
         shape, tree, batch);
}

}  // namespace shardwood::gpu

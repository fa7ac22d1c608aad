// The GPU kernel for trees in the padded format.
#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "predict/forest/padded.h"
#include "predict/forest/tiles.cuh"

namespace shardwood::predict::gpu {
namespace {

static_assert(kTileRows == kWarpSize, "Each lane must own a bank of its warp's tile.");
constexpr int kMaxThreads = 1024;

/// What a row takes in its tile.
SHARDWOOD_HD std::uint32_t WordsPerRow(PaddedView const& trees) {
  return trees.n_used + (trees.leaf_vectors != nullptr ? trees.n_outputs : 0);
}

/// The whole block starts an asynchronous copy to shared memory. `n_words` is a multiple of 4.
__device__ void StartStage(std::uint32_t* stage, std::uint32_t const* words,
                           std::uint32_t n_words) {
  for (auto i = 4 * threadIdx.x; i < n_words; i += 4 * blockDim.x) {
    __pipeline_memcpy_async(stage + i, words + i, 4 * sizeof(std::uint32_t));
  }
  __pipeline_commit();
}

/// One thread for each row. The trees pass through shared memory in stages of `stage_bundles`
/// bundles, with double buffering: the block walks one stage while the next is being copied. The
/// two buffers come first in shared memory, followed by one tile for each warp. A tile holds the
/// bins, and with vector leaves then the margins, as [output][row].
/// `kDepth` is the trees' depth, or 0 if that is known only at run time.
template <bool kSets, bool kVectors, std::uint32_t kDepth = 0>
__global__ void __launch_bounds__(kMaxThreads)
    AddPaddedKernel(PaddedView trees, RawView const rows, std::uint32_t stage_bundles,
                    float* margins) {
  extern __shared__ __align__(16) std::uint32_t shared[];
  AwaitEarlierKernels();
  // These change nothing, but let the compiler unroll the walks and work out their offsets.
  if (kDepth > 0) trees.depth = kDepth;
  if (!kSets) trees.sets = nullptr;
  auto const stage_words = stage_bundles * trees.BundleWords();
  auto const start_stage = [&](std::uint32_t first_bundle, std::uint32_t buffer) {
    StartStage(shared + buffer * stage_words,
               trees.words + std::size_t{first_bundle} * trees.BundleWords(),
               min(stage_bundles, trees.n_bundles - first_bundle) * trees.BundleWords());
  };
  start_stage(0, 0);

  auto const row = RowOfThread();
  bool const has_row = row < rows.n_rows;  // A thread without a row still helps to copy.
  // The tile first gets the values, and then their bins in their place.
  auto* const bins = CellsOfThread(shared + 2 * stage_words, WordsPerRow(trees));
  LoadTile(
      rows, trees.n_used, [&](std::uint32_t index) { return trees.features[index].feature; }, bins);
  for (std::uint32_t index = 0; index < trees.n_used; ++index) {
    auto const value = std::bit_cast<float>(bins[index * kTileRows]);
    trees.FindBins<1>(trees.features[index], &value, bins + index * kTileRows);
  }

  // The bundles are sorted by output, so a margin stays in a register until the output changes.
  auto* const row_margins = margins + row * trees.n_outputs;
  auto output = trees.bundle_outputs[0];
  float margin = has_row ? row_margins[output] : 0;
  auto* const sums = reinterpret_cast<float*>(bins + trees.n_used * kTileRows);
  for (std::uint32_t k = 0; kVectors && has_row && k < trees.n_outputs; ++k) {
    sums[k * kTileRows] = row_margins[k];
  }
  for (std::uint32_t first = 0, buffer = 0; first < trees.n_bundles;
       first += stage_bundles, buffer ^= 1) {
    __pipeline_wait_prior(0);
    // After this barrier the stage has arrived, and no thread still reads the other buffer.
    __syncthreads();
    auto const last = min(first + stage_bundles, trees.n_bundles);
    if (last < trees.n_bundles) start_stage(last, buffer ^ 1);
    if (!has_row) continue;
    auto const* words = shared + buffer * stage_words;
    for (auto bundle = first; bundle < last; ++bundle, words += trees.BundleWords()) {
      if (!kVectors && trees.n_outputs > 1 && trees.bundle_outputs[bundle] != output) {
        row_margins[output] = margin;
        output = trees.bundle_outputs[bundle];
        margin = row_margins[output];
      }
      for (auto const leaf : trees.FindLeaves<kSets>(words, bins)) {
        trees.AddLeaf<kVectors, kTileRows>(leaf, kVectors ? sums : &margin);
      }
    }
  }
  if (!has_row) return;
  if constexpr (kVectors) {
    for (std::uint32_t k = 0; k < trees.n_outputs; ++k) row_margins[k] = sums[k * kTileRows];
  } else {
    row_margins[output] = margin;
  }
}

/// The commonest kind of forest has a kernel for each depth.
template <std::uint32_t kDepth = kMaxPaddedDepth>
auto* PlainKernelFor(std::uint32_t depth) {
  if constexpr (kDepth > 1) {
    if (depth < kDepth) return PlainKernelFor<kDepth - 1>(depth);
  }
  return &AddPaddedKernel<false, false, kDepth>;
}

/// The size of block with which a multiprocessor holds the most threads. Among equals it is the
/// largest, in which more rows share the copying of each stage.
std::size_t FullestBlock(GpuProperties const& gpu, std::size_t fixed_bytes, std::size_t row_bytes) {
  constexpr std::size_t kMostResident = 2048;
  constexpr std::size_t kReservedBytes = 1024;  // CUDA takes these for each block.
  auto const resident = [&](std::size_t threads) {
    auto const bytes = kReservedBytes + fixed_bytes + threads * row_bytes;
    return threads * std::min(kMostResident / threads, gpu.shared_bytes_per_multiprocessor / bytes);
  };
  auto best = kThreadStep;
  for (auto threads = best; threads <= kMaxThreads; threads += kThreadStep) {
    if (resident(threads) >= resident(best)) best = threads;
  }
  return best;
}

}  // namespace

bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins) {
  constexpr std::uint32_t kStageWords = 4096;
  constexpr std::size_t kMinRows = 256;  // For fewer, `AddLinkedByTree` is quicker.
  if (rows.n_rows < kMinRows) return false;
  auto const& gpu = PropertiesOf(stream);
  auto const stage_bundles = std::max(1U, kStageWords / trees.BundleWords());
  auto const stage_bytes = 2 * sizeof(std::uint32_t) * stage_bundles * trees.BundleWords();
  auto const row_bytes = WordsPerRow(trees) * sizeof(std::uint32_t);
  auto const shape = ShapeForRows(gpu, rows.n_rows, FullestBlock(gpu, stage_bytes, row_bytes),
                                  stage_bytes, row_bytes, gpu.shared_bytes_per_block);
  if (shape.threads == 0) return false;
  auto* const kernel = trees.Dispatch([&](auto sets, auto vectors) {
    if (!sets && !vectors) return PlainKernelFor(trees.depth);
    return &AddPaddedKernel<decltype(sets)::value, decltype(vectors)::value>;
  });
  Launch(stream, kernel, shape, trees, rows, stage_bundles, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

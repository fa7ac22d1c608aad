// The GPU kernel for trees in the padded format.
#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "predict/forest/padded.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {
namespace {

static_assert(kTileRows == kWarpSize, "Each lane must own a bank of its warp's tile.");
constexpr int kMaxThreads = 512;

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
template <bool kSets, bool kVectors>
__global__ void __launch_bounds__(kMaxThreads)
    AddPaddedKernel(PaddedView const trees, RawView const rows, std::uint32_t stage_bundles,
                    float* margins) {
  extern __shared__ __align__(16) std::uint32_t shared[];
  AwaitEarlierKernels();
  auto const stage_words = stage_bundles * trees.BundleWords();
  auto const start_stage = [&](std::uint32_t first_bundle, std::uint32_t buffer) {
    StartStage(shared + buffer * stage_words,
               trees.words + std::size_t{first_bundle} * trees.BundleWords(),
               min(stage_bundles, trees.n_bundles - first_bundle) * trees.BundleWords());
  };
  start_stage(0, 0);

  auto const row = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  bool const has_row = row < rows.n_rows;  // A thread without a row still helps to copy.
  auto* const bins = shared + 2 * stage_words +
                     threadIdx.x / kTileRows * kTileRows * WordsPerRow(trees) +
                     threadIdx.x % kTileRows;
  for (std::uint32_t index = 0; has_row && index < trees.n_used; ++index) {
    auto const used = trees.features[index];
    float const value = rows.At(row, used.feature);
    trees.FindBins<1>(used, &value, bins + index * kTileRows);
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

}  // namespace

bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins) {
  constexpr std::uint32_t kStageWords = 2048;
  constexpr std::size_t kMinThreads = 128;
  constexpr std::size_t kMinRows = 256;  // For fewer, `AddLinkedByTree` is quicker.
  if (rows.n_rows < kMinRows) return false;
  auto const& gpu = PropertiesOf(stream);
  auto const stage_bundles = std::max(1U, kStageWords / trees.BundleWords());
  auto const bytes = [&](std::size_t threads) {
    auto const n_words = 2 * stage_bundles * trees.BundleWords() + threads * WordsPerRow(trees);
    return static_cast<std::int64_t>(n_words * sizeof(std::uint32_t));
  };
  // Shrink the blocks until they fit in shared memory and every multiprocessor gets a block.
  std::size_t threads = kMaxThreads;
  while (threads > kMinThreads && (bytes(threads) > gpu.shared_bytes_per_block ||
                                   threads * gpu.multiprocessors > rows.n_rows)) {
    threads /= 2;
  }
  if (bytes(threads) > gpu.shared_bytes_per_block) return false;
  auto* const kernel = trees.Dispatch([](auto sets, auto vectors) {
    return &AddPaddedKernel<decltype(sets)::value, decltype(vectors)::value>;
  });
  Launch(stream, kernel,
         {static_cast<unsigned>(DivRoundUp(rows.n_rows, threads)), static_cast<int>(threads),
          static_cast<int>(bytes(threads))},
         trees, rows, stage_bundles, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

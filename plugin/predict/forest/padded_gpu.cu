#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "predict/forest/padded.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {
namespace {

static_assert(kTileRows == kWarpSize, "Each lane must own a bank of its warp's tile.");
constexpr int kMostThreads = 512;

/// Starts copying `n_words`, a multiple of 4, to shared memory.
__device__ void StartStage(std::uint32_t* stage, std::uint32_t const* words,
                           std::uint32_t n_words) {
  for (auto i = 4 * threadIdx.x; i < n_words; i += 4 * blockDim.x) {
    __pipeline_memcpy_async(stage + i, words + i, 4 * sizeof(std::uint32_t));
  }
  __pipeline_commit();
}

/// A thread takes a row. Shared memory holds two stages of `stage_groups` groups, one being walked
/// and one arriving, and then a tile for each warp.
__global__ void __launch_bounds__(kMostThreads)
    AddPaddedKernel(PaddedView const trees, RawView const rows, std::uint32_t stage_groups,
                    float* margins) {
  extern __shared__ __align__(16) std::uint32_t shared[];
  AwaitEarlierKernels();
  auto const stage_words = stage_groups * trees.GroupWords();
  auto const start_stage = [&](std::uint32_t first_group, std::uint32_t side) {
    StartStage(shared + side * stage_words,
               trees.words + std::size_t{first_group} * trees.GroupWords(),
               min(stage_groups, trees.n_groups - first_group) * trees.GroupWords());
  };
  start_stage(0, 0);

  auto const row = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  bool const has_row = row < rows.n_rows;  // The others only help to copy.
  auto* const ranks = shared + 2 * stage_words +
                      threadIdx.x / kTileRows * kTileRows * trees.n_slots + threadIdx.x % kTileRows;
  for (std::uint32_t index = 0; has_row && index < trees.n_slots; ++index) {
    auto const slot = trees.slots[index];
    float const value = rows.At(row, slot.feature);
    trees.Rank<1>(slot, &value, ranks + index * kTileRows);
  }

  auto* const own = margins + row * trees.n_outputs;
  auto output = trees.group_outputs[0];
  float margin = has_row ? own[output] : 0;
  for (std::uint32_t first = 0, side = 0; first < trees.n_groups;
       first += stage_groups, side ^= 1) {
    __pipeline_wait_prior(0);
    __syncthreads();  // This stage has arrived, and nobody walks the other any more.
    auto const last = min(first + stage_groups, trees.n_groups);
    if (last < trees.n_groups) start_stage(last, side ^ 1);
    if (!has_row) continue;
    auto const* words = shared + side * stage_words;
    for (auto group = first; group < last; ++group, words += trees.GroupWords()) {
      if (trees.n_outputs > 1 && trees.group_outputs[group] != output) {
        own[output] = margin;
        output = trees.group_outputs[group];
        margin = own[output];
      }
      margin = trees.AddGroup(words, ranks, margin);
    }
  }
  if (has_row) own[output] = margin;
}

}  // namespace

bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins) {
  constexpr std::uint32_t kStageWords = 2048;
  constexpr std::size_t kLeastThreads = 128;
  constexpr std::size_t kLeastRows = 256;  // Fewer are quicker with a thread for each tree.
  if (rows.n_rows < kLeastRows) return false;
  auto const& gpu = PropertiesOf(stream);
  auto const stage_groups = std::max(1U, kStageWords / trees.GroupWords());
  auto const bytes = [&](std::size_t threads) {
    return static_cast<int>((2 * stage_groups * trees.GroupWords() + threads * trees.n_slots) *
                            sizeof(std::uint32_t));
  };
  std::size_t threads = kMostThreads;
  while (threads > kLeastThreads && (bytes(threads) > gpu.shared_bytes_per_block ||
                                     threads * gpu.multiprocessors > rows.n_rows)) {
    threads /= 2;
  }
  if (bytes(threads) > gpu.shared_bytes_per_block) return false;
  Launch(stream, AddPaddedKernel,
         {static_cast<unsigned>(DivRoundUp(rows.n_rows, threads)), static_cast<int>(threads),
          bytes(threads)},
         trees, rows, stage_groups, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

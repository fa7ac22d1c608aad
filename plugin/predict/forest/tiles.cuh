// What the GPU kernels with one thread for each row share: how the rows reach shared memory.
//
// Each warp keeps its 32 rows in a tile, stored as [column][lane]. Each lane then reads only its
// own bank, so there is no bank conflict whichever features the walks ask for.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "data/raw.h"
#include "predict/forest/forest.h"
#include "runtime/gpu.cuh"

namespace shardwood::predict::gpu {

/// The row of this thread. In the last block it may lie beyond the end.
__device__ inline std::size_t RowOfThread() {
  return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

/// This thread's first cell among `tiles`, in which a row has `row_words` cells.
template <typename Word>
__device__ Word* CellsOfThread(Word* tiles, std::uint32_t row_words) {
  return tiles + threadIdx.x / kWarpSize * kWarpSize * row_words + threadIdx.x % kWarpSize;
}

/// The whole warp fills the first `n_columns` of its tile with the bits of floats. Column i gets
/// the feature `feature_of(i)`. A thread without a row gets the last one.
template <typename FeatureOf, typename Word>
__device__ void LoadTile(RawView const& rows, std::uint32_t n_columns, FeatureOf const& feature_of,
                         Word* cells) {
  auto const lane = threadIdx.x % kWarpSize;
  auto* const tile = cells - lane;
  auto const first_row = RowOfThread() - lane;
  // The lanes read along one row at a time, which takes far fewer memory transactions than a row
  // for each lane. To avoid bank conflicts they write column i rotated by i places.
  auto const load = [&](RawView const& from) {
    for (auto column = lane; column < n_columns; column += kWarpSize) {
      auto const feature = feature_of(column);
#pragma unroll 8
      for (std::uint32_t i = 0; i < kWarpSize; ++i) {
        auto const row = first_row + i < from.n_rows ? first_row + i : from.n_rows - 1;
        tile[column * kWarpSize + (i + column) % kWarpSize] =
            std::bit_cast<Word>(from.At(row, feature));
      }
    }
  };
  // The loop for dense rows is compiled apart. It then has no branches, and its loads overlap.
  rows.dense != nullptr ? load({rows.n_rows, rows.n_columns, rows.dense}) : load(rows);
  __syncwarp();
  for (std::uint32_t column = 0; column < n_columns; ++column) {
    auto const value = tile[column * kWarpSize + (lane + column) % kWarpSize];
    __syncwarp();
    cells[column * kWarpSize] = value;
  }
}

/// A tile that holds a row's values and then its margins, as floats.
class RowAndMargins {
 public:
  /// The whole warp loads its tile.
  __device__ RowAndMargins(float* tiles, ForestView const& forest, RawView const& rows,
                           float* all_margins)
      : values{CellsOfThread(tiles, forest.n_features + forest.n_outputs)},
        margins{values + forest.n_features * kWarpSize},
        home_{all_margins + RowOfThread() * forest.n_outputs},
        n_outputs_{RowOfThread() < rows.n_rows ? forest.n_outputs : 0} {
    LoadTile(rows, forest.n_features, [](std::uint32_t column) { return column; }, values);
    for (std::uint32_t k = 0; k < n_outputs_; ++k) margins[k * kWarpSize] = home_[k];
  }

  static std::size_t RowBytes(ForestView const& forest) {
    return (std::size_t{forest.n_features} + forest.n_outputs) * sizeof(float);
  }

  [[nodiscard]] __device__ bool HasRow() const { return n_outputs_ > 0; }
  __device__ void StoreMargins() const {
    for (std::uint32_t k = 0; k < n_outputs_; ++k) home_[k] = margins[k * kWarpSize];
  }

  float* const values;
  float* const margins;

 private:
  float* home_;
  std::uint32_t n_outputs_;  ///< 0 for a thread without a row.
};

/// The size of a block is a multiple of this.
constexpr std::size_t kThreadStep = 128;

/// The largest block, of up to `most` threads, that needs at most `budget` bytes of shared
/// memory and leaves no multiprocessor without a block. It has 0 threads if none fits.
inline LaunchShape ShapeForRows(GpuProperties const& gpu, std::size_t n_rows, std::size_t most,
                                std::size_t fixed_bytes, std::size_t row_bytes,
                                std::size_t budget) {
  auto const bytes = [&](std::size_t threads) { return fixed_bytes + threads * row_bytes; };
  auto threads = most;
  while (threads > kThreadStep &&
         (bytes(threads) > budget || threads * gpu.multiprocessors > n_rows)) {
    threads -= kThreadStep;
  }
  if (bytes(threads) > budget) return {{}, 0};
  return {static_cast<unsigned>(DivRoundUp(n_rows, threads)), static_cast<int>(threads),
          static_cast<int>(bytes(threads))};
}

}  // namespace shardwood::predict::gpu

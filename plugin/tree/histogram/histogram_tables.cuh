// Tables: the part of a histogram that one block sums in shared memory. addends.cuh says how
// its 32-bit cells hold 64-bit sums.
//
// A thread reads 16 bytes of a row's bin codes at once. If all lanes of a warp went through their
// codes in the same order, they would all add to the same feature at once and collide. So each lane
// has a number, its swizzle, and in iteration j it takes code j ^ swizzle.
#pragma once

#include "runtime/gpu.cuh"
#include "tree/histogram/addends.cuh"
#include "tree/histogram/histogram.h"
#include "tree/histogram/histogram_chunks.cuh"

namespace shardwood::gpu {

constexpr int kTableBytes = kTableBins * 2 * sizeof(std::uint32_t);

/// The global histogram that a table's sums go to, and the bit at which the current digit starts.
struct Destination {
  GradientSum* histogram;
  int shift;

  __device__ void Add(std::uint32_t bin, bool is_hess, std::int64_t amount) const {
    AtomicAdd(is_hess ? &histogram[bin].hess : &histogram[bin].grad, amount << shift);
  }
};

/// Word i of the result is word i ^ `mask` of `codes`.
__device__ inline void PermuteWords(uint4 codes, std::uint32_t mask, std::uint32_t (&words)[4]) {
  if (mask & 1) codes = {codes.y, codes.x, codes.w, codes.z};
  if (mask & 2) codes = {codes.z, codes.w, codes.x, codes.y};
  words[0] = codes.x;
  words[1] = codes.y;
  words[2] = codes.z;
  words[3] = codes.w;
}

/// For one-byte codes: 32 features, laid out [code][gradient or hessian][column], with one column
/// for each feature. A column is exactly one bank of shared memory, and the 32 lanes of a warp are
/// always in 32 different columns, so there are no bank conflicts.
///
/// Two neighbouring threads share a row, 16 codes each. Where only 16 are left in a row, one thread
/// takes it, and odd lanes use the other 16 columns as a second copy of the same features.
///
/// Missing values and padding are summed like any code, which saves a branch. They are dropped on
/// the way to the global histogram.
class ByteTable {
 public:
  using Code = std::uint8_t;

  __device__ ByteTable(TreeView const& tree, std::uint32_t stride, std::uint32_t table,
                       std::uint32_t* cells)
      : threads_per_row{min(stride - table * kTableFeatures, kTableFeatures) / kCodes},
        first_code{table * kTableFeatures + threadIdx.x % threads_per_row * kCodes},
        features_{tree.features + table * kTableFeatures},
        n_features_{tree.n_features - table * kTableFeatures},
        cells_{cells} {}

  __device__ void Add(uint4 codes, Addends addends, Destination const& to) const {
    auto const grad = addends.grad;
    auto const hess = addends.hess;
    // Even lanes work in columns 0 to 15, and odd lanes in 16 to 31. The 16 lanes of each half have
    // 16 different swizzles. Byte j of `first_columns` is the byte offset of this lane's column for
    // j.
    auto const lane = threadIdx.x % kWarpSize;
    auto const swizzle = lane / 2;
    auto const first_columns = (lane % 2 * kCodes + swizzle) * 0x04040404 ^ 0x0C080400;
    std::uint32_t words[4];
    // Registers cannot be indexed by a variable, so the codes are moved until code j ^ swizzle
    // stands at place j = 4 * w + b. The swizzle's two high bits exchange whole words.
    PermuteWords(codes, swizzle / 4, words);
#pragma unroll
    for (int w = 0; w < 4; ++w) {
      // Its two low bits exchange bytes. Hex digit b of the selector names the byte that goes to
      // place b. 0x3210 would move nothing, and the XOR makes each digit b ^ (swizzle % 4).
      auto const word = __byte_perm(words[w], 0, 0x3210 ^ swizzle % 4 * 0x1111);
      // The cell's byte offset is 256 * code + 4 * column, which one instruction puts together.
      // From the lowest digit of the selector: 4 + b takes the column from `columns`, b takes the
      // code from `word`, and each C repeats the top bit of a column, which is zero.
      auto const columns = first_columns ^ w * 0x10101010;
      auto const offset_of = [&](int b) {
        std::uint32_t offset = 0;
        asm("prmt.b32 %0, %1, %2, %3;"
            : "=r"(offset)
            : "r"(word), "r"(columns), "r"(0xCC04 + 0x11 * b));
        return offset;
      };
      std::uint32_t old_grad[4];
      std::uint32_t old_hess[4];
#pragma unroll
      for (int b = 0; b < 4; ++b) {
        auto* const cell =
            reinterpret_cast<std::uint32_t*>(reinterpret_cast<char*>(cells_) + offset_of(b));
        old_grad[b] = atomicAdd(cell, grad.value);
        old_hess[b] = atomicAdd(cell + kTableFeatures, hess.value);
      }
      // One branch covers eight atomics, and is nearly always taken. The rest is for the carries.
      if (!addends.MayWrap(old_grad, old_hess)) continue;
#pragma unroll
      for (int b = 0; b < 4; ++b) {
        if (!grad.Wraps(old_grad[b]) && !hess.Wraps(old_hess[b])) continue;
        auto const feature = FeatureOf(offset_of(b) % 256 / 4);
        auto const code = offset_of(b) / 256;
        if (code >= feature.n_bins) continue;
        if (grad.Wraps(old_grad[b])) to.Add(feature.first_bin + code, false, grad.Carry());
        if (hess.Wraps(old_hess[b])) to.Add(feature.first_bin + code, true, hess.Carry());
      }
    }
  }

  /// Adds the table to the global histogram, and zeroes it. Four neighbouring threads take the
  /// gradients and hessians of two neighbouring bins, which are 32 consecutive bytes there.
  __device__ void Flush(Destination const& to) const {
    constexpr std::uint32_t kBinsAtOnce = kHistogramThreads / (2 * kTableFeatures);
    auto const column = threadIdx.x / 4 % kTableFeatures;
    bool const is_hess = threadIdx.x % 2 != 0;
    auto const feature = FeatureOf(column);
    auto const first = threadIdx.x / (4 * kTableFeatures) * 2 + threadIdx.x / 2 % 2;
#pragma unroll 8
    for (std::uint32_t j = 0; j < kTableBins / kTableFeatures / kBinsAtOnce; ++j) {
      auto const code = first + j * kBinsAtOnce;
      auto& cell = cells_[(2 * code + is_hess) * kTableFeatures + column];
      if (cell == 0) continue;
      auto const value = ValueOfCell(cell);
      cell = 0;
      if (code < feature.n_bins) to.Add(feature.first_bin + code, is_hess, value);
    }
  }

  std::uint32_t threads_per_row;
  std::uint32_t first_code;  ///< Where this thread's codes start within a row.

 private:
  static constexpr std::uint32_t kCodes = sizeof(uint4);

  /// The feature that a column holds. Padding gives one with no bins.
  __device__ Feature FeatureOf(std::uint32_t column) const {
    auto const index = column & (threads_per_row * kCodes - 1);
    return index < n_features_ ? features_[index] : Feature{};
  }

  Feature const* features_;
  std::uint32_t n_features_;
  std::uint32_t* cells_;
};

/// For two-byte codes: as many features as fit, laid out [gradient or hessian][bin] with their bins
/// end to end. Bank conflicts happen at random here. They cost less than a layout like
/// `ByteTable`'s would, which needs a pass over the rows for every 256 bins.
///
/// The last feature may have more bins than the table has room for. Rows in those bins are added
/// straight to the global histogram.
class ShortTable {
 public:
  using Code = std::uint16_t;

  __device__ ShortTable(TreeView const& tree, std::uint32_t /*stride*/, std::uint32_t table,
                        std::uint32_t* cells)
      : cells_{KeptShared(cells)} {
    auto const first_feature = tree.table_starts[table];
    auto const end_feature = tree.table_starts[table + 1];
    auto const last = tree.features[end_feature - 1];
    threads_per_row = DivRoundUp(end_feature, kCodes) - first_feature / kCodes;
    first_code = (first_feature / kCodes + threadIdx.x % threads_per_row) * kCodes;
    first_bin_ = tree.features[first_feature].first_bin;
    auto const all_bins = last.first_bin + last.n_bins - first_bin_;
    n_bins_ = min(all_bins, kTableBins);
    last_place_ = end_feature - 1 - first_code;
    last_codes_inside_ = first_bin_ + n_bins_ - last.first_bin;
    n_bins_outside_ = last_place_ < kCodes ? all_bins - n_bins_ : 0;
    swizzle_ = threadIdx.x / threads_per_row % kCodes;
#pragma unroll
    for (std::uint32_t j = 0; j < kCodes; ++j) {
      auto const index = first_code + (j ^ swizzle_);
      places_[j] = 0;
      if (index < first_feature || index >= end_feature) continue;
      auto const feature = tree.features[index];
      auto const first_cell = feature.first_bin - first_bin_;
      places_[j] = min(feature.n_bins, kTableBins - first_cell) << 16 | first_cell;
    }
  }

  __device__ void Add(uint4 codes, Addends addends, Destination const& to) const {
    auto const grad = addends.grad;
    auto const hess = addends.hess;
    if (n_bins_outside_ > 0) AddOutside(codes, grad, hess, to);
    std::uint32_t words[4];
    // A word has two codes. The swizzle's two high bits exchange words, and its lowest picks the
    // half of a word below.
    PermuteWords(codes, swizzle_ / 2, words);
#pragma unroll
    for (std::uint32_t first = 0; first < kCodes; first += 4) {
      bool has_bin[4];
      std::uint32_t bins[4];
      std::uint32_t old_grad[4] = {};
      std::uint32_t old_hess[4] = {};
#pragma unroll
      for (std::uint32_t k = 0; k < 4; ++k) {
        auto const j = first + k;
        // The code goes to the high half, above ones, so that it compares with a whole place.
        auto const high_code = __byte_perm(words[j / 2], ~0U, (j ^ swizzle_) % 2 ? 0x3244 : 0x1044);
        has_bin[k] = high_code < places_[j];
        bins[k] = (places_[j] + (high_code >> 16)) & 0xFFFF;
        if (!has_bin[k]) continue;
        old_grad[k] = atomicAdd(cells_ + bins[k], grad.value);
        old_hess[k] = atomicAdd(cells_ + kTableBins + bins[k], hess.value);
      }
      if (!addends.MayWrap(old_grad, old_hess)) continue;
#pragma unroll
      for (std::uint32_t k = 0; k < 4; ++k) {
        if (!has_bin[k]) continue;
        if (grad.Wraps(old_grad[k])) to.Add(first_bin_ + bins[k], false, grad.Carry());
        if (hess.Wraps(old_hess[k])) to.Add(first_bin_ + bins[k], true, hess.Carry());
      }
    }
  }

  __device__ void Flush(Destination const& to) const {
    bool const is_hess = threadIdx.x % 2 != 0;
    for (auto bin = threadIdx.x / 2; bin < n_bins_; bin += kHistogramThreads / 2) {
      auto& cell = cells_[is_hess * kTableBins + bin];
      if (cell == 0) continue;
      auto const value = ValueOfCell(cell);
      cell = 0;
      to.Add(first_bin_ + bin, is_hess, value);
    }
  }

  std::uint32_t threads_per_row;
  std::uint32_t first_code;  ///< Where this thread's codes start within a row.

 private:
  static constexpr std::uint32_t kCodes = sizeof(uint4) / sizeof(Code);

  __device__ void AddOutside(uint4 codes, Addend grad, Addend hess, Destination const& to) const {
    std::uint32_t words[4];
    PermuteWords(codes, last_place_ / 2, words);
    auto const past_table = ((words[0] >> last_place_ % 2 * 16) & 0xFFFF) - last_codes_inside_;
    if (past_table >= n_bins_outside_) return;  // The code is inside the table, or missing.
    to.Add(first_bin_ + kTableBins + past_table, false, grad.value);
    to.Add(first_bin_ + kTableBins + past_table, true, hess.value);
  }

  std::uint32_t* cells_;
  std::uint32_t first_bin_;
  std::uint32_t n_bins_;
  std::uint32_t swizzle_;
  // Of the table's last feature. Only the threads that load its code have bins outside.
  std::uint32_t last_place_;
  std::uint32_t last_codes_inside_;
  std::uint32_t n_bins_outside_;
  /// For each iteration: the number of its feature's bins in the high 16 bits, and its first cell
  /// in the low 16. That is 0 for a code that belongs to another table or is padding.
  std::uint32_t places_[kCodes];
};

}  // namespace shardwood::gpu

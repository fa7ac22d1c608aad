// A block's part of a histogram, in shared memory.
//
// Its cells have 32 bits, because 64-bit shared atomics are ten times slower. An atomic's old value
// shows a wrap, and that rare carry goes straight to the 64-bit global sum. Wide gradients take one
// pass for each of their digits.
//
// A thread reads 16 bytes of a row at once. The lanes of a warp take those codes in different
// orders, which keeps them out of each other's way.
#pragma once

#include "runtime/gpu.cuh"
#include "tree/histogram/histogram.h"
#include "tree/histogram/histogram_chunks.cuh"

namespace shardwood::gpu {

constexpr int kTableBytes = kTableBins * 2 * sizeof(std::uint32_t);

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
  __device__ bool WrapsAny(std::uint32_t const (&old)[4]) const {
    auto const from = first_wrapping;
    return min(min(old[0] - from, old[1] - from), min(old[2] - from, old[3] - from)) < n_wrapping;
  }
  __device__ std::int64_t Carry() const { return value < 0 ? -(1LL << 32) : 1LL << 32; }
};

/// The global histogram that a table stands for, and which digit it is summing.
struct Destination {
  Sum* histogram;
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

/// For one-byte codes: 32 features, laid out [bin][gradient or hessian][feature]. Each feature owns
/// a bank, and no two lanes ever meet in one.
class ByteTable {
 public:
  using Code = std::uint8_t;

  __device__ ByteTable(TreeView const& tree, std::uint32_t stride, std::uint32_t first_feature,
                       std::uint32_t* cells)
      : threads_per_row{min(stride - first_feature, kTableFeatures) / kCodes},
        first_code{first_feature + threadIdx.x % threads_per_row * kCodes},
        features_{tree.features + first_feature},
        n_features_{tree.n_features - first_feature},
        cells_{cells} {}

  __device__ void Add(uint4 codes, Addend grad, Addend hess, Destination const& to) const {
    // At turn j this thread takes its code j ^ turn_mask.
    auto const lane = threadIdx.x % kWarpSize;
    auto const turn_mask = lane / 2;
    auto const first_offset = (lane % 2 * kCodes + turn_mask) * 4;
    std::uint32_t words[4];
    PermuteWords(codes, turn_mask / 4, words);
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
        auto* const cell =
            reinterpret_cast<std::uint32_t*>(reinterpret_cast<char*>(cells_) + offset_of(b));
        old_grad[b] = atomicAdd(cell, grad.value);
        old_hess[b] = atomicAdd(cell + kTableFeatures, hess.value);
      }
      if (!(grad.WrapsAny(old_grad) | hess.WrapsAny(old_hess))) continue;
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

  /// Empties the table. Four lanes share a feature, so that they fill a 32-byte sector.
  __device__ void Flush(Destination const& to) const {
    constexpr std::uint32_t kBinsAtOnce = kHistogramThreads / (2 * kTableFeatures);
    auto const lane = threadIdx.x / 4 % kTableFeatures;
    bool const is_hess = threadIdx.x % 2 != 0;
    auto const feature = FeatureOf(lane);
    auto const first = threadIdx.x / (4 * kTableFeatures) * 2 + threadIdx.x / 2 % 2;
#pragma unroll 8
    for (std::uint32_t turn = 0; turn < kTableBins / kTableFeatures / kBinsAtOnce; ++turn) {
      auto const code = first + turn * kBinsAtOnce;
      auto& cell = cells_[(2 * code + is_hess) * kTableFeatures + lane];
      auto const value = static_cast<std::int32_t>(cell);
      if (value == 0) continue;
      cell = 0;
      if (code < feature.n_bins) to.Add(feature.first_bin + code, is_hess, value);
    }
  }

  std::uint32_t threads_per_row;
  std::uint32_t first_code;  ///< Of this thread, within a row.

 private:
  static constexpr std::uint32_t kCodes = sizeof(uint4);

  /// Padding has no bins. A table of 16 codes a row holds each feature twice.
  __device__ Feature FeatureOf(std::uint32_t lane) const {
    auto const index = lane & (threads_per_row * kCodes - 1);
    return index < n_features_ ? features_[index] : Feature{};
  }

  Feature const* features_;
  std::uint32_t n_features_;
  std::uint32_t* cells_;
};

/// For two-byte codes: as many features as fit, laid out [gradient or hessian][bin] with their bins
/// end to end. Lanes meet in banks at random, which costs less than a pass for every 256 bins.
class ShortTable {
 public:
  using Code = std::uint16_t;

  __device__ ShortTable(TreeView const& tree, std::uint32_t /*stride*/, std::uint32_t first_feature,
                        std::uint32_t* cells)
      : cells_{cells} {
    auto const end_feature = min(first_feature + tree.table_features, tree.n_features);
    auto const last = tree.features[end_feature - 1];
    threads_per_row = DivRoundUp(end_feature - first_feature, kCodes);
    first_code = (first_feature / kCodes + threadIdx.x % threads_per_row) * kCodes;
    first_bin_ = tree.features[first_feature].first_bin;
    n_bins_ = last.first_bin + last.n_bins - first_bin_;
    turn_mask_ = threadIdx.x / threads_per_row % kCodes;
#pragma unroll
    for (std::uint32_t turn = 0; turn < kCodes; ++turn) {
      auto const index = first_code + (turn ^ turn_mask_);
      places_[turn] = 0;
      if (index < first_feature || index >= end_feature) continue;
      auto const feature = tree.features[index];
      places_[turn] = (feature.first_bin - first_bin_) << 16 | feature.n_bins;
    }
  }

  __device__ void Add(uint4 codes, Addend grad, Addend hess, Destination const& to) const {
    std::uint32_t words[4];
    PermuteWords(codes, turn_mask_ / 2, words);
#pragma unroll
    for (std::uint32_t first = 0; first < kCodes; first += 4) {
      std::uint32_t bins[4];
      std::uint32_t old_grad[4];
      std::uint32_t old_hess[4];
#pragma unroll
      for (std::uint32_t k = 0; k < 4; ++k) {
        auto const turn = first + k;
        auto const code = (words[turn / 2] >> (turn ^ turn_mask_) % 2 * 16) & 0xFFFF;
        bool const has_bin = code < (places_[turn] & 0xFFFF);
        bins[k] = (places_[turn] >> 16) + code;
        old_grad[k] = has_bin ? atomicAdd(cells_ + bins[k], grad.value) : 0;
        old_hess[k] = has_bin ? atomicAdd(cells_ + kTableBins + bins[k], hess.value) : 0;
      }
      if (!(grad.WrapsAny(old_grad) | hess.WrapsAny(old_hess))) continue;
#pragma unroll
      for (std::uint32_t k = 0; k < 4; ++k) {
        if (grad.Wraps(old_grad[k])) to.Add(first_bin_ + bins[k], false, grad.Carry());
        if (hess.Wraps(old_hess[k])) to.Add(first_bin_ + bins[k], true, hess.Carry());
      }
    }
  }

  __device__ void Flush(Destination const& to) const {
    bool const is_hess = threadIdx.x % 2 != 0;
    for (auto bin = threadIdx.x / 2; bin < n_bins_; bin += kHistogramThreads / 2) {
      auto& cell = cells_[is_hess * kTableBins + bin];
      auto const value = static_cast<std::int32_t>(cell);
      if (value == 0) continue;
      cell = 0;
      to.Add(first_bin_ + bin, is_hess, value);
    }
  }

  std::uint32_t threads_per_row;
  std::uint32_t first_code;  ///< Of this thread, within a row.

 private:
  static constexpr std::uint32_t kCodes = sizeof(uint4) / sizeof(Code);

  std::uint32_t* cells_;
  std::uint32_t first_bin_;
  std::uint32_t n_bins_;
  std::uint32_t turn_mask_;       ///< At turn j this thread takes its code j ^ `turn_mask_`.
  std::uint32_t places_[kCodes];  ///< For each turn, its feature's first cell and number of bins.
};

}  // namespace shardwood::gpu

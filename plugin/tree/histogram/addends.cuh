// What a row adds to the cells of a table in shared memory.
//
// A table's cells have 32 bits, because 64-bit atomics in shared memory are ten times slower. An
// addition may therefore overflow a cell. The old value that the atomic returns shows when it did,
// and the lost 2^32, the carry, is then added straight to the 64-bit global histogram. That is
// rare, since an addend has at most 22 bits. A wide gradient takes two passes over the rows: one
// for its lowest 22 bits, and one for the next 31. Those carry seldom too, because all values
// together have only 63 bits.
#pragma once

#include <cstdint>

#include "tree/histogram/fixed_point.h"

namespace shardwood::gpu {

constexpr int kHighDigitBits = 31;
constexpr std::int32_t kLargestNarrow = 1 << kNarrowBits;

/// A cell wraps when it crosses from below this value to it, or back. That is a little below the
/// end of the signed numbers, so that a narrow addend of either sign can make only the highest ones
/// wrap.
constexpr std::uint32_t kWrapPoint = 0x80000000U - kLargestNarrow;

/// The number that a cell stands for. From `kWrapPoint` on, that is negative.
__device__ inline std::int64_t ValueOfCell(std::uint32_t cell) {
  return std::int64_t{static_cast<std::int32_t>(cell + kLargestNarrow)} - kLargestNarrow;
}

/// What a row adds to a cell in one pass: a narrow gradient or hessian, or one digit of a wide one.
/// A digit is cut from the magnitude, at bit `shift`, and keeps the value's sign.
struct Addend {
  std::int32_t value;

  __device__ Addend(std::int64_t units, bool wide, int shift)
      : value{static_cast<std::int32_t>(units)} {
    if (!wide) return;
    auto const mask = (1U << (shift == 0 ? kNarrowBits : kHighDigitBits)) - 1;
    auto const digit = static_cast<std::int32_t>((llabs(units) >> shift) & mask);
    value = units < 0 ? -digit : digit;
  }
  /// Adding m makes the m values below `kWrapPoint` wrap, and subtracting m those that start there.
  __device__ bool Wraps(std::uint32_t old) const {
    return old - (kWrapPoint - max(value, 0)) < static_cast<std::uint32_t>(abs(value));
  }
  /// What a cell has lost when this addend made it wrap.
  __device__ std::int64_t Carry() const { return value < 0 ? -(1LL << 32) : 1LL << 32; }
};

/// A row's two addends.
struct Addends {
  Addend grad;
  Addend hess;
  bool are_narrow;

  __device__ Addends(GradientSum units, bool wide, int shift)
      : grad{units.grad, wide, shift},
        hess{units.hess, wide, shift},
        are_narrow{!wide || (abs(grad.value) | abs(hess.value)) <= kLargestNarrow} {}

  /// A quick test for eight atomics at once, which is nearly always false.
  __device__ bool MayWrap(std::uint32_t const (&old_grad)[4],
                          std::uint32_t const (&old_hess)[4]) const {
    auto highest = INT32_MIN;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      highest = max(highest, max(static_cast<int>(old_grad[i]), static_cast<int>(old_hess[i])));
    }
    return !are_narrow || highest >= static_cast<int>(kWrapPoint - kLargestNarrow);
  }
};

/// Whether wide values go beyond their two digits. At most 1,024 of each sign do.
__device__ inline bool HasRest(GradientSum units) {
  return (llabs(units.grad) | llabs(units.hess)) >> (kNarrowBits + kHighDigitBits) != 0;
}

/// What those digits leave of them.
__device__ inline GradientSum RestOf(GradientSum units) {
  constexpr auto kUnit = std::int64_t{1} << (kNarrowBits + kHighDigitBits);
  return {units.grad / kUnit * kUnit, units.hess / kUnit * kUnit};
}

}  // namespace shardwood::gpu

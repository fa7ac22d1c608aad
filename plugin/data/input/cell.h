// How one cell of a user's array becomes a float. The CPU's loops and the GPU's kernel both use
// these functions, so that they read the same value from every cell.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "runtime/math.h"
#include "runtime/portable.h"

namespace shardwood {

enum class ValueType : std::uint8_t {
  kFloat16,
  kFloat32,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kLongDouble,  ///< Only in host memory.
};

/// An IEEE float16: one bit of sign, 5 of exponent and 10 of mantissa. C++20 has no such type.
struct Half {
  std::uint16_t bits;

  SHARDWOOD_HD explicit operator float() const {
    std::uint32_t const exponent = bits >> 10 & 0x1F;
    std::uint32_t const mantissa = bits & 0x3FF;
    // The exponent's bias is 15 here and 127 in a float. All ones, for infinity or NaN, stay so.
    std::uint32_t const wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
    float const magnitude = exponent == 0
                                ? static_cast<float>(mantissa) * 0x1p-24F  // Subnormal.
                                : std::bit_cast<float>(wide_exponent << 23 | mantissa << 13);
    return bits >> 15 != 0 ? -magnitude : magnitude;
  }
};

/// Calls `work` with a value of the C++ type that `type` names.
template <typename Work>
SHARDWOOD_HD void DispatchValueType(ValueType type, Work const& work) {
  switch (type) {
    case ValueType::kFloat16:
      return work(Half{});
    case ValueType::kFloat32:
      return work(float{});
    case ValueType::kFloat64:
      return work(double{});
    case ValueType::kInt8:
      return work(std::int8_t{});
    case ValueType::kInt16:
      return work(std::int16_t{});
    case ValueType::kInt32:
      return work(std::int32_t{});
    case ValueType::kInt64:
      return work(std::int64_t{});
    case ValueType::kUint8:
      return work(std::uint8_t{});
    case ValueType::kUint16:
      return work(std::uint16_t{});
    case ValueType::kUint32:
      return work(std::uint32_t{});
    case ValueType::kUint64:
      return work(std::uint64_t{});
    case ValueType::kLongDouble:
#ifndef __CUDA_ARCH__
      work(0.0L);
#endif
      return;
  }
}

/// A cell as a float, with NaN in place of `missing`, the user's mark for a missing value.
template <typename T>
SHARDWOOD_HD float ToValue(T cell, float missing) {
  auto const value = static_cast<float>(cell);
  return value == missing ? kMissing : value;
}

/// Where the cells of one column lie.
struct ArrayColumn {
  std::byte const* data;
  std::int64_t stride;  ///< Bytes from one row to the next. It may be negative.
  ValueType type;
  /// Arrow's validity bitmap: a bit a row, the lowest first, and 0 for missing. Null: none is.
  std::uint8_t const* present = nullptr;

  [[nodiscard]] SHARDWOOD_HD bool IsMasked(std::int64_t row) const {
    return present != nullptr && (present[row / 8] >> row % 8 & 1) == 0;
  }
};

}  // namespace shardwood

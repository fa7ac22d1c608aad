// Functions made of IEEE operations alone. The C library's and CUDA's differ in their last bits.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "runtime/portable.h"

namespace shardwood {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

template <typename T>
SHARDWOOD_HD constexpr bool IsNan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

/// 2^exponent, for exponents from -1022 to 1023.
SHARDWOOD_HD inline double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// floor(log2(|value|)) of a normal number.
SHARDWOOD_HD inline int ExponentOf(double value) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7FF) - 1023;
}

/// An integer that sorts as `value` does. Both zeros get the same one.
SHARDWOOD_HD inline std::uint32_t OrderedBits(float value) {
  auto const bits = std::bit_cast<std::uint32_t>(value + 0.0F);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

SHARDWOOD_HD inline float FromOrderedBits(std::uint32_t ordered) {
  return std::bit_cast<float>((ordered >> 31) != 0 ? ordered & 0x7FFFFFFFU : ~ordered);
}

namespace detail {
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
}  // namespace detail

/// Within 2 units in the last place.
SHARDWOOD_HD inline double Exp(double x) {
  if (IsNan(x)) return x;
  if (x > 710) return kInfinity;
  if (x < -746) return 0;
  auto const k = static_cast<int>(x * 1.4426950408889634 + (x < 0 ? -0.5 : 0.5));
  double const r = (x - k * detail::kLn2High) - k * detail::kLn2Low;
  double series = 1;  // Taylor's, on |r| <= ln(2) / 2.
#pragma unroll
  for (int n = 13; n > 0; --n) series = 1 + series * (r * (1.0 / n));
  return series * PowerOfTwo(k / 2) * PowerOfTwo(k - k / 2);
}

/// Within 2 units in the last place.
SHARDWOOD_HD inline double Log(double x) {
  if (x == 0) return -kInfinity;
  if (!(x > 0)) return std::numeric_limits<double>::quiet_NaN();
  if (x == kInfinity) return x;
  int const lift = x < 0x1p-1000 ? 100 : (x > 0x1p1000 ? -100 : 0);
  x *= PowerOfTwo(lift);
  int const k = ExponentOf(x * 1.4142135623730951);
  double const m = x * PowerOfTwo(-k);
  double const s = (m - 1) / (m + 1);
  double series = 0;  // log(m) = 2 artanh(s), on |s| < 0.172.
#pragma unroll
  for (int n = 21; n > 1; n -= 2) series = (series + 1.0 / n) * (s * s);
  return (k - lift) * detail::kLn2High + (2 * s + (2 * s * series + (k - lift) * detail::kLn2Low));
}

}  // namespace shardwood

// The mathematical functions that objectives and metrics need beyond runtime/math.h.
//
// Like those, they use only IEEE operations, which round alike on the CPU and the GPU. The
// functions of the C library and of CUDA would differ in their last bits.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

#include "runtime/math.h"

/// For a large function that a loop must inline in order to vectorise.
#define SHARDWOOD_INLINE SHARDWOOD_HD __attribute__((always_inline)) inline

namespace shardwood {

/// XGBoost's `kRtEps`.
constexpr float kTiny = 1e-6F;
/// XGBoost's floor for probabilities and hessians.
constexpr float kVanishing = 1e-16F;

/// `condition ? a : b`. GCC does not vectorise a loop in which arithmetic follows a plain choice.
SHARDWOOD_HD inline float Choose(bool condition, float a, float b) {
#ifdef __CUDA_ARCH__
  return condition ? a : b;
#else
  auto const mask = 0U - static_cast<std::uint32_t>(condition);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(a) & mask) |
                              (std::bit_cast<std::uint32_t>(b) & ~mask));
#endif
}

/// Both return NaN if `value` is NaN.
SHARDWOOD_HD inline float AtLeast(float value, float least) {
  return Choose(value < least, least, value);
}
SHARDWOOD_HD inline float AtMost(float value, float most) {
  return Choose(value > most, most, value);
}

template <typename T>
SHARDWOOD_HD constexpr T Square(T value) {
  return value * value;
}

/// e^x, within 1 unit in the last place. It has no branches, so that loops over it vectorise.
SHARDWOOD_INLINE float QuickExp(float x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  x = AtMost(AtLeast(x, -105), 89);
  // e^x = 2^k * e^r, where k is the integer nearest to x / ln(2) and r = x - k * ln(2). There
  // ln(2) comes in two parts. The first has so few bits that its product with k is exact.
  float const shifted = x * std::numbers::log2e_v<float> + kRounder;
  float const k = shifted - kRounder;
  float const r = (x - k * 0x1.62e4p-1F) - k * 0x1.7f7d1cp-20F;
  float series = 1.0F / 5040;  // The Taylor series of (e^r - 1 - r) / r^2.
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  // 2^k is built from exponent bits, as two factors of about 2^(k / 2). Each is a normal float even
  // where the result overflows or is subnormal. `biased` is the sum of their biased exponents.
  auto const biased =
      std::bit_cast<std::uint32_t>(shifted) - std::bit_cast<std::uint32_t>(kRounder) + 2 * 127;
  return (1 + (r + r * r * series)) * std::bit_cast<float>(biased / 2 << 23) *
         std::bit_cast<float>((biased - biased / 2) << 23);
}

/// Never zero, as in XGBoost.
SHARDWOOD_INLINE float Sigmoid(float x) { return 1 / (QuickExp(AtMost(-x, 88.7F)) + 1); }

/// log(1 + x), accurate also for a tiny x.
SHARDWOOD_HD inline double Log1p(double x) {
  double const sum = 1 + x;
  // `sum - 1` is the part of x that survived the addition. The quotient corrects for the rest.
  return sum == 1 || sum == kInfinity ? x : Log(sum) * (x / (sum - 1));
}

/// The least float that has a finite `Log1p`.
constexpr float kJustAboveMinusOne = -1 + 0x1p-24F;

/// e^x - 1, clamped to the floats that have a finite `Log1p`.
SHARDWOOD_HD inline float ClampedExpm1(float x) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  // Near zero the subtraction would cancel, and three terms of the series are enough.
  double const label = std::fabs(x) < 1e-5F ? x + Square<double>(x) * (0.5 + x / 6.0) : Exp(x) - 1;
  return AtLeast(static_cast<float>(label > kLargest ? kLargest : label), kJustAboveMinusOne);
}

SHARDWOOD_HD inline double Log2(double x) { return Log(x) * std::numbers::log2e; }

/// log(1 + e^x).
SHARDWOOD_HD inline float SoftPlus(float x) {
  return static_cast<float>(AtLeast(x, 0) + Log1p(QuickExp(-std::fabs(x))));
}

/// Within 3 units in the last place.
SHARDWOOD_HD inline float Tanh(float x) {
  float const square = x * x;
  // Lambert's continued fraction near zero, where the exponentials cancel.
  float const near = x - x * square * (315 + 14 * square) / (945 + square * (420 + 15 * square));
  float const far = 1 - 2 / (QuickExp(2 * std::fabs(x)) + 1);
  return Choose(square < 0.4F, near, Choose(x < 0, -far, far));
}

/// log(Gamma(x)) for x > 0, to about 1e-13.
SHARDWOOD_HD inline double LogGamma(double x) {
  if (!(x > 0)) return x == 0 ? kInfinity : std::numeric_limits<double>::quiet_NaN();
  // Stirling's series needs a large x, so first use Gamma(x) = Gamma(x + 1) / x.
  double product = 1;
  for (; x < 12; ++x) product *= x;
  double const s = 1 / (x * x);
  double const stirling =
      (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188)))) / x;
  return (x - 0.5) * Log(x) - x + stirling + Log(std::sqrt(2 * std::numbers::pi) / product);
}

SHARDWOOD_HD inline double NormalDensity(double z) {
  return Exp(-z * z / 2) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

/// The probability that a standard normal variable exceeds `z`, to a relative 1e-12.
SHARDWOOD_HD inline double NormalTail(double z) {
  double const distance = std::fabs(z);
  if (distance < 3) {
    double series = 1;  // The integral from 0 is density * (z + z^3 / 3 + z^5 / (3 * 5) + ...).
#pragma unroll
    for (int n = 65; n > 1; n -= 2) series = 1 + series * (z * z * (1.0 / n));
    return 0.5 - NormalDensity(z) * z * series;
  }
  if (distance > 40) return z > 0 ? 0 : 1;
  double above = distance;  // Laplace's continued fraction, as the quotient above / below.
  double below = 1;
  for (int n = 48; n > 0; --n) {
    double const next = distance * above + n * below;
    below = above;
    above = next;
  }
  double const tail = NormalDensity(z) * (below / above);
  return z > 0 ? tail : 1 - tail;
}

/// The index of the largest value, or of the first if there are several.
SHARDWOOD_HD inline std::size_t ArgMax(float const* values, std::size_t n) {
  std::size_t best = 0;
  for (std::size_t k = 1; k < n; ++k) best = values[k] > values[best] ? k : best;
  return best;
}

/// Turns each margin of one row into its class's probability.
class Softmax {
 public:
  SHARDWOOD_HD Softmax(float const* margins, std::size_t n) : largest_{margins[0]} {
    for (std::size_t k = 1; k < n; ++k) largest_ = std::max(largest_, margins[k]);
    double total = 0;
    for (std::size_t k = 0; k < n; ++k) total += QuickExp(margins[k] - largest_);
    total_ = static_cast<float>(total);
  }

  SHARDWOOD_HD float operator()(float margin) const { return QuickExp(margin - largest_) / total_; }

 private:
  float largest_;
  float total_;
};

/// Of several expectiles, each after the first lies this far above the one before it, where
/// `margin` is its own output. The gap is positive, so expectiles never cross.
SHARDWOOD_HD inline float ExpectileGap(float margin) { return kTiny + SoftPlus(margin); }

}  // namespace shardwood

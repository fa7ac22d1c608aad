// Gradients as fixed-point integers. Their sums are the same in any order, which is why the model
// does not depend on how the rows are spread over devices and threads.
//
// Each target of each tree gets its own scale, a power of two, in one of two widths. In the narrow
// width the largest value takes `kNarrowBits` bits, and a GPU builds a histogram in one pass. The
// wide width is as fine as 64-bit sums allow, and takes two. docs/one-model.md has the rules.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "data/gradient.h"
#include "runtime/math.h"
#include "runtime/portable.h"
#include "tree/params.h"

namespace shardwood {

/// A sum of gradient pairs, in fixed-point units.
struct alignas(16) GradientSum {
  std::int64_t grad;
  std::int64_t hess;

  SHARDWOOD_HD GradientSum operator+(GradientSum other) const {
    return {grad + other.grad, hess + other.hess};
  }
  SHARDWOOD_HD GradientSum operator-(GradientSum other) const {
    return {grad - other.grad, hess - other.hess};
  }
  SHARDWOOD_HD bool operator==(GradientSum other) const {
    return grad == other.grad && hess == other.hess;
  }
};

/// The same as real numbers.
struct RealGradientSum {
  double grad;
  double hess;
};

/// A narrow value is at most 2^kNarrowBits units.
constexpr int kNarrowBits = 22;

struct FixedPointScale {
  RealGradientSum to_units;
  RealGradientSum from_units;
  bool wide;
  bool finite;  ///< Whether every gradient is. If not, all of them count as zero.

  [[nodiscard]] SHARDWOOD_HD GradientSum ToUnits(GradientPair pair) const {
    if (!finite) return {0, 0};
    GradientSum units{llrint(pair.grad * to_units.grad), llrint(pair.hess * to_units.hess)};
    // A node that has rows must not look empty.
    if (pair.hess > 0 && units.hess == 0) units.hess = 1;
    return units;
  }
  [[nodiscard]] SHARDWOOD_HD RealGradientSum FromUnits(GradientSum sum) const {
    return {static_cast<double>(sum.grad) * from_units.grad,
            static_cast<double>(sum.hess) * from_units.hess};
  }
  /// Whether sums that were made with this scale and with `other` may be added to each other.
  [[nodiscard]] SHARDWOOD_HD bool AddsUpWith(FixedPointScale const& other) const {
    return to_units.grad == other.to_units.grad && to_units.hess == other.to_units.hess &&
           wide == other.wide && finite == other.finite;
  }
};

/// A value's magnitude class is its sign and binary exponent. The scale depends only on how many
/// non-zero values each class has, which no order of the rows can change.
constexpr unsigned kExponents = 256;
constexpr unsigned kMagnitudeClasses = 2 * kExponents;
/// A target's counts are those of its gradients, and then those of its hessians.
constexpr unsigned kClassesPerTarget = 2 * kMagnitudeClasses;

SHARDWOOD_HD inline unsigned MagnitudeClass(float value) {
  return std::bit_cast<std::uint32_t>(value) >> 23;
}

/// What the counts of the gradients, or of the hessians, say about them.
struct Magnitudes {
  bool finite = true;
  int narrow_shift = 0;  ///< log2 of the scale that fits the largest value in the narrow width.
  int wide_shift = 0;    ///< log2 of the scale that fits any sum of the values in 63 bits.
  std::int64_t non_zero = 0;
  std::int64_t coarse = 0;  ///< Values that the narrow width gives fewer than 8 bits.
  std::int64_t lost = 0;    ///< Values below one narrow unit.

  template <typename Team>
  SHARDWOOD_HD static Magnitudes Of(Team team, std::int64_t const* counts) {
    auto const add = [](std::int64_t a, std::int64_t b) { return a + b; };
    int top = 0;
    for (auto i = team.Lane(); i < kMagnitudeClasses; i += team.kSize) {
      if (counts[i] != 0) top = std::max(top, static_cast<int>(i % kExponents));
    }
    top = team.Reduce(top, [](int a, int b) { return std::max(a, b); });

    // A value with the exponent bits e is below 2^(e - 126). Adding that up, and rounding each
    // class up, bounds the sum of the positive values and that of the negative ones. These bounds
    // count in units of 2^-kGuard times the limit of the top class.
    constexpr int kGuard = 20;
    Magnitudes result;
    std::int64_t positive = 0;
    std::int64_t negative = 0;
    for (auto i = team.Lane(); i < kMagnitudeClasses; i += team.kSize) {
      if (counts[i] == 0) continue;
      auto const below_top = top - static_cast<int>(i % kExponents);
      (i < kExponents ? positive : negative) +=
          ((counts[i] << kGuard) >> std::min(below_top, 63)) + 1;
      result.non_zero += counts[i];
      if (below_top >= kNarrowBits - 8) result.coarse += counts[i];
      if (below_top >= kNarrowBits) result.lost += counts[i];
    }
    result.non_zero = team.Reduce(result.non_zero, add);
    result.coarse = team.Reduce(result.coarse, add);
    result.lost = team.Reduce(result.lost, add);
    auto const bound = std::max(team.Reduce(positive, add), team.Reduce(negative, add)) + 1;
    result.finite = top != kExponents - 1;  // That exponent means infinity or NaN.
    result.narrow_shift = kNarrowBits - (top - 126);
    result.wide_shift = 63 - (ExponentOf(static_cast<double>(bound)) + 1 - kGuard + top - 126);
    return result;
  }
};

/// Takes the narrow width unless the counts show that it would lose something that matters.
template <typename Team>
SHARDWOOD_HD FixedPointScale ChooseScale(Team team, std::int64_t const* counts,
                                         SplitParams const& params) {
  auto const grad = Magnitudes::Of(team, counts);
  auto const hess = Magnitudes::Of(team, counts + kMagnitudeClasses);
  // Estimates the rounding error of a sum of narrow hessians. Those below one unit are all rounded
  // up, so their errors add up. Those of the coarse ones mostly cancel, like a random walk.
  auto const drift = (static_cast<double>(hess.lost) + sqrt(static_cast<double>(hess.coarse))) *
                     PowerOfTwo(-hess.narrow_shift);
  double const cushion =
      params.lambda + params.min_child_weight;  // The least H + lambda of a leaf.
  bool const wide = grad.coarse > grad.non_zero / 32 || drift > cushion * 0x1p-14;
  auto const grad_shift = wide ? grad.wide_shift : grad.narrow_shift;
  auto const hess_shift = wide ? hess.wide_shift : hess.narrow_shift;
  return {{PowerOfTwo(grad_shift), PowerOfTwo(hess_shift)},
          {PowerOfTwo(-grad_shift), PowerOfTwo(-hess_shift)},
          wide,
          grad.finite && hess.finite};
}

}  // namespace shardwood

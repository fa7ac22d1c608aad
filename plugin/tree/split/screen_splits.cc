#include "tree/split/screen_splits.h"

namespace shardwood {
namespace {

[[gnu::always_inline]] inline bool Screen(GainUpperBound const& bound,
                                          std::span<GradientSum const> sums, GradientSum also_left,
                                          float threshold) {
  int reaches = 0;
  for (auto const& sum : sums) reaches |= bound.Reaches(sum + also_left, threshold);
  return reaches != 0;
}

#ifdef __x86_64__
/// No earlier instructions turn 64-bit integers into floats.
[[gnu::target("avx512f,avx512dq,avx512vl")]] bool ScreenWithAvx512(
    GainUpperBound const& bound, std::span<GradientSum const> sums, GradientSum also_left,
    float threshold) {
  return Screen(bound, sums, also_left, threshold);
}
#endif

}  // namespace

bool SomeSplitReaches(GainUpperBound const& bound, std::span<GradientSum const> prefix_sums,
                      GradientSum missing, float threshold) {
  auto const screen = [&](GradientSum also_left) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      return ScreenWithAvx512(bound, prefix_sums, also_left, threshold);
    }
#endif
    return Screen(bound, prefix_sums, also_left, threshold);
  };
  // Only the missing values on the left is the mirror image of only those on the right.
  return screen({0, 0}) || (missing != GradientSum{0, 0} && screen(missing));
}

}  // namespace shardwood

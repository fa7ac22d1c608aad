#include "runtime/algorithms.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

constexpr int kDigitBits = 11;
constexpr std::size_t kDigits = std::size_t{1} << kDigitBits;

/// One stable counting-sort pass. Each thread counts, and then moves, one stretch of the input.
void SortByDigit(std::size_t n, int shift, std::uint64_t const* keys, std::uint32_t const* values,
                 std::uint64_t* keys_out, std::uint32_t* values_out) {
  auto const stretch = std::max<std::size_t>(DivRoundUp(n, CpuThreads()), 1 << 15);
  std::vector<std::array<std::size_t, kDigits>> next(DivRoundUp(n, stretch));
  ParallelRanges(n, stretch, [&](std::size_t begin, std::size_t end) {
    auto& counts = next[begin / stretch];
    for (auto i = begin; i < end; ++i) ++counts[(keys[i] >> shift) % kDigits];
  });
  std::size_t position = 0;
  for (std::size_t digit = 0; digit < kDigits; ++digit) {
    for (auto& counts : next) position += std::exchange(counts[digit], position);
  }
  ParallelRanges(n, stretch, [&](std::size_t begin, std::size_t end) {
    auto& positions = next[begin / stretch];
    for (auto i = begin; i < end; ++i) {
      auto const to = positions[(keys[i] >> shift) % kDigits]++;
      keys_out[to] = keys[i];
      if (values != nullptr) values_out[to] = values[i];
    }
  });
}

}  // namespace

void SortPairs(Stream& stream, std::span<std::uint64_t> keys, std::span<std::uint32_t> values,
               int key_bits) {
  if (keys.empty()) return;
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::SortPairs(stream, keys, values, key_bits);
#endif
  Buffer<std::uint64_t> const spare_keys{stream, keys.size()};
  Buffer<std::uint32_t> const spare_values{stream, values.size()};
  std::array key_sides{keys.data(), spare_keys.Data()};
  std::array value_sides{values.empty() ? nullptr : values.data(), spare_values.Data()};
  for (int shift = 0; shift < key_bits; shift += kDigitBits) {
    SortByDigit(keys.size(), shift, key_sides[0], value_sides[0], key_sides[1], value_sides[1]);
    std::swap(key_sides[0], key_sides[1]);
    std::swap(value_sides[0], value_sides[1]);
  }
  if (key_sides[0] != keys.data()) {
    ParallelCopy(keys.data(), key_sides[0], keys.size_bytes());
    ParallelCopy(values.data(), value_sides[0], values.size_bytes());
  }
}

std::size_t SortInRuns([[maybe_unused]] Stream& stream, std::span<std::uint32_t> keys) {
  constexpr std::size_t kMostRuns = 32;
  auto const run = keys.size() <= kMostRuns * kShortRun ? kShortRun : keys.size();
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) {
    gpu::SortInRuns(stream, keys, run);
    return run;
  }
#endif
  ParallelRanges(keys.size(), run, [&](std::size_t begin, std::size_t end) {
    std::ranges::sort(keys.subspan(begin, end - begin));
  });
  return run;
}

void ExclusiveSum([[maybe_unused]] Stream& stream, std::span<std::int64_t> values) {
  if (values.empty()) return;
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::ExclusiveSum(stream, values);
#endif
  std::int64_t sum = 0;
  for (auto& value : values) sum = Combine(Op::kSum, sum, std::exchange(value, sum));
}

}  // namespace shardwood

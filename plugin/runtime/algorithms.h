// Sorting and scanning on either back end. The stream must be current.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/stream.h"

namespace shardwood {

/// Sorts `keys`, which must lie below 2^`key_bits`, and moves `values` with them. Stable.
/// `values` may be empty.
void SortPairs(Stream& stream, std::span<std::uint64_t> keys, std::span<std::uint32_t> values,
               int key_bits = 64);

/// Sorts each run of consecutive keys, and returns the length of the runs. The last may be shorter.
/// Few keys get short runs, since a GPU sorts all of those in one launch. Many get a single run.
std::size_t SortInRuns(Stream& stream, std::span<std::uint32_t> keys);
constexpr std::size_t kShortRun = 4096;

/// Replaces each value by the sum of those before it.
void ExclusiveSum(Stream& stream, std::span<std::int64_t> values);

namespace gpu {
void SortPairs(Stream& stream, std::span<std::uint64_t> keys, std::span<std::uint32_t> values,
               int key_bits);
void SortInRuns(Stream& stream, std::span<std::uint32_t> keys, std::size_t run);
void ExclusiveSum(Stream& stream, std::span<std::int64_t> values);
}  // namespace gpu

}  // namespace shardwood

// Sorting and scanning on either back end. The stream must be current.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/stream.h"

namespace shardwood {

/// Sorts `keys`, which must lie below 2^`key_bits`, and moves `values` with them. Stable.
/// `values` may be empty.
void SortPairs(Stream& stream, std::span<std::uint64_t> keys, std::span<std::uint32_t> values,
               int key_bits = 64);

/// Replaces each value by the sum of those before it.
void ExclusiveSum(Stream& stream, std::span<std::int64_t> values);

namespace gpu {
void SortPairs(Stream& stream, std::span<std::uint64_t> keys, std::span<std::uint32_t> values,
               int key_bits);
void ExclusiveSum(Stream& stream, std::span<std::int64_t> values);
}  // namespace gpu

}  // namespace shardwood

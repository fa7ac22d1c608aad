// What code needs in order to compile for both the CPU and the GPU.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define SHARDWOOD_HD __host__ __device__
#else
#define SHARDWOOD_HD
#endif

namespace shardwood {

template <typename T, typename U>
SHARDWOOD_HD constexpr T DivRoundUp(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <typename T, typename U>
SHARDWOOD_HD constexpr T RoundUp(T value, U multiple) {
  return static_cast<T>(DivRoundUp(value, multiple) * multiple);
}

/// The first index in [begin, end) at which `before` is false, or `end`.
template <typename Index, typename Predicate>
SHARDWOOD_HD Index PartitionPoint(Index begin, Index end, Predicate const& before) {
  while (begin < end) {
    Index const middle = begin + (end - begin) / 2;
    if (before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// The place of the lowest bit that is set in `bits`, which is not zero.
SHARDWOOD_HD inline std::uint32_t LowestBit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

SHARDWOOD_HD inline std::uint32_t HighestBit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(static_cast<int>(bits));
#else
  return 31 - std::countl_zero(bits);
#endif
}

SHARDWOOD_HD inline std::int64_t AtomicLoad(std::int64_t* source) {
#ifdef __CUDA_ARCH__
  return *static_cast<std::int64_t volatile*>(source);
#else
  return std::atomic_ref{*source}.load(std::memory_order_relaxed);
#endif
}

/// Returns the old value.
SHARDWOOD_HD inline std::uint32_t AtomicAdd(std::uint32_t* target, std::uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(target, value);
#else
  return std::atomic_ref{*target}.fetch_add(value, std::memory_order_relaxed);
#endif
}

/// Wraps around on overflow.
SHARDWOOD_HD inline void AtomicAdd(std::int64_t* target, std::int64_t value) {
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(target), static_cast<unsigned long long>(value));
#else
  std::atomic_ref{*target}.fetch_add(value, std::memory_order_relaxed);
#endif
}

SHARDWOOD_HD inline void AtomicMax(std::int64_t* target, std::int64_t value) {
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<long long*>(target), static_cast<long long>(value));
#else
  std::atomic_ref const cell{*target};
  auto old = cell.load(std::memory_order_relaxed);
  while (old < value && !cell.compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
#endif
}

SHARDWOOD_HD inline void AtomicOr(std::uint32_t* target, std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  atomicOr(target, bits);
#else
  std::atomic_ref{*target}.fetch_or(bits, std::memory_order_relaxed);
#endif
}

/// The ways to combine integers. Neither depends on the order of its operands.
enum class Op : std::uint8_t { kSum, kMax };

SHARDWOOD_HD constexpr std::int64_t Identity(Op op) { return op == Op::kSum ? 0 : INT64_MIN; }

SHARDWOOD_HD constexpr std::int64_t Combine(Op op, std::int64_t a, std::int64_t b) {
  if (op == Op::kMax) return a > b ? a : b;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

SHARDWOOD_HD inline void AtomicCombine(Op op, std::int64_t* target, std::int64_t value) {
  if (op == Op::kSum) {
    AtomicAdd(target, value);
  } else {
    AtomicMax(target, value);
  }
}

}  // namespace shardwood

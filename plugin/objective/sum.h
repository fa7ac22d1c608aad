// Reproducible sums of doubles over rows, devices and workers: the result has the same bits in
// whatever order the terms are added. Only `.cu` files may include this.
//
// Floating-point addition depends on that order, and integer addition does not. So a term is
// written as a number in base 2^30, with the digits at fixed places, and each place is summed as a
// 64-bit integer of its own. Nothing is ever carried from one place to the next.
//
// The result uses only three places: that of the largest term's leading digit, and the two below.
// A thread therefore needs only the three places from its own largest term down, since any lower
// one would be dropped in the end. This keeps at least 60 bits below the largest term, whatever its
// size, in a single pass. The integers cannot overflow with up to 2^33 terms.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/layout/layout.h"
#include "runtime/math.h"
#include "runtime/team.h"

namespace shardwood {

/// One term for each of `kSize` sums that are taken side by side, or their results.
template <std::size_t kSize>
using Terms = std::array<double, kSize>;

/// A running sum. Kernels do not use it directly, but through `SumOverDevices` or `SumOverRows`.
class ReproducibleSum {
  static constexpr int kPlaces = 68;  ///< Enough to reach the largest double.
  static constexpr int kKept = 3;
  static constexpr int kDigitBits = 30;
  static constexpr int kLowestExponent = -990;  ///< A digit at place 0 counts in units of 2^-990.
  enum Special : std::uint8_t { kNan, kPlusInfinity, kMinusInfinity, kSpecials };

 public:
  /// How many integers `AddTo` needs. First comes the sum of the digits at each place, then a count
  /// of the partial sums that lead at each place, and then a count for each `Special` value.
  static constexpr std::size_t kSlots = 2 * kPlaces + kSpecials;

  SHARDWOOD_HD void Add(double term) {
    double scaled = term * PowerOfTwo(-UnitExponent(top_));
    // The rare case: the term is too large for the leading place, or it is not finite.
    if (!(std::fabs(scaled) < 1 << kDigitBits)) {
      if (!(std::fabs(term) < kInfinity)) {
        specials_ |= 1U << (IsNan(term) ? kNan : (term > 0 ? kPlusInfinity : kMinusInfinity));
        return;
      }
      RaiseTo((ExponentOf(term) - kLowestExponent) / kDigitBits);
      scaled = term * PowerOfTwo(-UnitExponent(top_));
    }
    for (auto& sum : digits_) {
      auto const digit = static_cast<std::int32_t>(scaled);
      sum += digit;
      scaled = (scaled - digit) * (1 << kDigitBits);
    }
  }

  SHARDWOOD_HD friend ReproducibleSum operator+(ReproducibleSum a, ReproducibleSum b) {
    a.RaiseTo(b.top_);
    b.RaiseTo(a.top_);
    for (int k = 0; k < kKept; ++k) a.digits_[k] += b.digits_[k];
    a.specials_ |= b.specials_;
    return a;
  }

  /// Adds this to `kSlots` integers, which may in turn be added to those of other devices.
  SHARDWOOD_HD void AddTo(std::int64_t* slots) const {
    for (int k = 0; k < kKept; ++k) {
      if (digits_[k] != 0) AtomicAdd(slots + top_ - k, digits_[k]);
    }
    AtomicAdd(slots + kPlaces + top_, 1);
    for (int k = 0; k < kSpecials; ++k) {
      if ((specials_ >> k & 1) != 0) AtomicAdd(slots + 2 * kPlaces + k, 1);
    }
  }

  /// The total of all that `AddTo` has added to these integers.
  [[nodiscard]] static ReproducibleSum FromSlots(std::int64_t const* slots) {
    ReproducibleSum sum;
    for (int place = kKept; place < kPlaces; ++place) {
      if (slots[kPlaces + place] != 0) sum.top_ = place;
    }
    for (int k = 0; k < kKept; ++k) sum.digits_[k] = slots[sum.top_ - k];
    for (int k = 0; k < kSpecials; ++k) sum.specials_ |= slots[2 * kPlaces + k] != 0 ? 1U << k : 0;
    return sum;
  }

  [[nodiscard]] SHARDWOOD_HD double Value() const {
    if (specials_ == 1U << kPlusInfinity) return kInfinity;
    if (specials_ == 1U << kMinusInfinity) return -kInfinity;
    if (specials_ != 0) return std::numeric_limits<double>::quiet_NaN();
    double value = 0;
    for (int k = kKept - 1; k >= 0; --k) {
      value = value / (1 << kDigitBits) + static_cast<double>(digits_[k]);
    }
    return value * PowerOfTwo(UnitExponent(top_));
  }

 private:
  SHARDWOOD_HD static int UnitExponent(int place) { return kLowestExponent + place * kDigitBits; }

  /// Makes `place` the leading place if it is higher, and drops the digits that fall off the end.
  SHARDWOOD_HD void RaiseTo(int place) {
    if (place - top_ > kKept) top_ = place - kKept;
    for (; top_ < place; ++top_) {
      for (int k = kKept - 1; k > 0; --k) digits_[k] = digits_[k - 1];
      digits_[0] = 0;
    }
  }

  std::int64_t digits_[kKept] = {};  ///< From place `top_` down.
  int top_ = kKept - 1;
  std::uint32_t specials_ = 0;  ///< One bit for each `Special` that has been added.
};

namespace detail {

/// Each team adds up `tile_size` consecutive items of one column.
template <std::size_t kSize, typename Body>
struct SumTile {
  Body body;
  std::size_t n;
  std::size_t n_columns;
  std::size_t tile_size;
  std::int64_t* out;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const column = item % n_columns;
    auto const begin = item / n_columns * tile_size;
    auto const end = std::min(n, begin + tile_size);
    ReproducibleSum sums[kSize];
    for (auto i = begin + team.Lane(); i < end; i += Team::kSize) {
      Terms<kSize> const terms = body(i, column);
#pragma unroll
      for (std::size_t k = 0; k < kSize; ++k) sums[k].Add(terms[k]);
    }
#pragma unroll
    for (std::size_t k = 0; k < kSize; ++k) {
      auto const sum = team.Reduce(sums[k], Plus{});
      if (team.Lane() == 0) sum.AddTo(out + (column * kSize + k) * ReproducibleSum::kSlots);
    }
  }
};

}  // namespace detail

/// One device's part in `SumOverDevices`. There are `kSize` sums for each of `n_columns` columns,
/// which usually stand for a model's outputs.
template <std::size_t kSize>
struct Summation {
  Stream& stream;
  std::size_t n_columns;
  std::int64_t* slots;

  /// Queues adding the `Terms<kSize>` of `body(i, column)` for each i in [0, n) and each column.
  template <typename Body>
  void Add(std::size_t n, Body const& body) const {
    constexpr std::size_t kGpuTeams = 8192;
    auto const tile_size =
        stream.IsGpu() ? RoundUp(n * n_columns / kGpuTeams + 1, 256) : kDefaultGrain / 2;
    ForEachTeam(stream, DivRoundUp(n, tile_size) * n_columns,
                detail::SumTile<kSize, Body>{body, n, n_columns, tile_size, slots});
  }
};

/// Calls `step(rank, summation)` on each device, to queue that device's terms. Returns each
/// column's sums over all devices of all workers. Waits for the devices.
template <std::size_t kSize, typename Step>
std::vector<Terms<kSize>> SumOverDevices(Communicator& comm, DeviceGroup& devices,
                                         std::size_t n_columns, Step const& step) {
  auto const slots = devices.Reduce(comm, Op::kSum, n_columns * kSize * ReproducibleSum::kSlots,
                                    [&](int rank, Stream& stream, std::int64_t* out) {
                                      step(rank, Summation<kSize>{stream, n_columns, out});
                                    });
  std::vector<Terms<kSize>> sums(n_columns);
  for (std::size_t i = 0; i < n_columns * kSize; ++i) {
    sums[i / kSize][i % kSize] =
        ReproducibleSum::FromSlots(&slots[i * ReproducibleSum::kSlots]).Value();
  }
  return sums;
}

/// `SumOverDevices` with one item for each row. `body_of(rank)` makes the functor that returns the
/// terms of that rank's rows, as `body(row, column)`.
template <std::size_t kSize, typename BodyOf>
std::vector<Terms<kSize>> SumOverRows(Communicator& comm, Layout const& layout,
                                      std::size_t n_columns, BodyOf const& body_of) {
  return SumOverDevices<kSize>(
      comm, layout.Devices(), n_columns,
      [&](int rank, Summation<kSize> const& sum) { sum.Add(layout.RowsOn(rank), body_of(rank)); });
}

}  // namespace shardwood

// Sums of real numbers that do not depend on the order of their terms. Only `.cu` files may
// include this.
//
// A term is cut into 30-bit digits at fixed places, and digits are added as integers, without
// carries. Only the three places from the largest term's leading digit down count, so each thread
// needs only the three from its own largest term. That keeps at least 60 bits below the largest
// term, whatever the scale, and takes one pass. It holds for up to 2^33 terms.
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

template <std::size_t kSize>
using Terms = std::array<double, kSize>;

class OrderFreeSum {
  static constexpr int kPlaces = 68;
  static constexpr int kKept = 3;
  static constexpr int kDigitBits = 30;
  static constexpr int kLowestExponent = -990;
  enum Special : std::uint8_t { kNan, kPlusInfinity, kMinusInfinity, kSpecials };

 public:
  /// Integers that `AddTo` uses: the digits, how many sums lead at each place, and the specials.
  static constexpr std::size_t kSlots = 2 * kPlaces + kSpecials;

  SHARDWOOD_HD void Add(double term) {
    double scaled = term * PowerOfTwo(-UnitExponent(top_));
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

  SHARDWOOD_HD friend OrderFreeSum operator+(OrderFreeSum a, OrderFreeSum b) {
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

  [[nodiscard]] static OrderFreeSum FromSlots(std::int64_t const* slots) {
    OrderFreeSum sum;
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

  SHARDWOOD_HD void RaiseTo(int place) {
    if (place - top_ > kKept) top_ = place - kKept;
    for (; top_ < place; ++top_) {
      for (int k = kKept - 1; k > 0; --k) digits_[k] = digits_[k - 1];
      digits_[0] = 0;
    }
  }

  std::int64_t digits_[kKept] = {};  ///< From place `top_` down.
  int top_ = kKept - 1;
  std::uint32_t specials_ = 0;
};

/// A combiner for `Team::Reduce`.
struct Plus {
  template <typename T>
  SHARDWOOD_HD T operator()(T const& a, T const& b) const {
    return a + b;
  }
};

namespace detail {

template <std::size_t kSize, typename Body>
struct SumStretch {
  Body body;
  std::size_t n;
  std::size_t n_columns;
  std::size_t stretch;
  std::int64_t* out;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const column = item % n_columns;
    auto const begin = item / n_columns * stretch;
    auto const end = std::min(n, begin + stretch);
    OrderFreeSum sums[kSize];
    for (auto i = begin + team.Lane(); i < end; i += Team::kSize) {
      Terms<kSize> const terms = body(i, column);
#pragma unroll
      for (std::size_t k = 0; k < kSize; ++k) sums[k].Add(terms[k]);
    }
#pragma unroll
    for (std::size_t k = 0; k < kSize; ++k) {
      auto const sum = team.Reduce(sums[k], Plus{});
      if (team.Lane() == 0) sum.AddTo(out + (column * kSize + k) * OrderFreeSum::kSlots);
    }
  }
};

}  // namespace detail

/// Where the terms of one device go.
template <std::size_t kSize>
struct Summation {
  Stream& stream;
  std::size_t n_columns;
  std::int64_t* slots;

  /// Queues adding the `Terms<kSize>` of `body(i, column)` for each i in [0, n) and each column.
  template <typename Body>
  void Add(std::size_t n, Body const& body) const {
    constexpr std::size_t kGpuTeams = 8192;
    auto const stretch =
        stream.IsGpu() ? RoundUp(n * n_columns / kGpuTeams + 1, 256) : kDefaultGrain / 2;
    ForEachTeam(stream, DivRoundUp(n, stretch) * n_columns,
                detail::SumStretch<kSize, Body>{body, n, n_columns, stretch, slots});
  }
};

/// Calls `step(rank, summation)` on each device, and returns each column's sums over all of them.
template <std::size_t kSize, typename Step>
std::vector<Terms<kSize>> Sum(DeviceGroup& devices, std::size_t n_columns, Step const& step) {
  auto const slots = devices.Reduce(Op::kSum, n_columns * kSize * OrderFreeSum::kSlots,
                                    [&](int rank, Stream& stream, std::int64_t* out) {
                                      step(rank, Summation<kSize>{stream, n_columns, out});
                                    });
  std::vector<Terms<kSize>> sums(n_columns);
  for (std::size_t i = 0; i < n_columns * kSize; ++i) {
    sums[i / kSize][i % kSize] = OrderFreeSum::FromSlots(&slots[i * OrderFreeSum::kSlots]).Value();
  }
  return sums;
}

/// `Sum` over all rows. `body_of(rank)` makes the body for that rank's rows.
template <std::size_t kSize, typename BodyOf>
std::vector<Terms<kSize>> SumOverRows(Layout const& layout, std::size_t n_columns,
                                      BodyOf const& body_of) {
  return Sum<kSize>(layout.Devices(), n_columns, [&](int rank, Summation<kSize> const& sum) {
    sum.Add(layout.RowsOn(rank), body_of(rank));
  });
}

}  // namespace shardwood

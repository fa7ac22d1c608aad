// Draws from the binomial distribution, with the same result on the CPU and the GPU. The bootstrap
// uses them to divide its draws between two ranges of rows.
#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/math.h"
#include "runtime/random.h"

namespace shardwood {

namespace detail {

SHARDWOOD_HD inline double LogFactorial(double k) {
  double shifted = 1;  // Stirling's series needs a large argument.
  while (k < 15) shifted *= ++k;
  double const r = 1 / (k * k);
  return (k + 0.5) * Log(k) - k + 0.9189385332046728 + (1.0 / 12 - (1.0 / 360 - r / 1260) * r) / k -
         Log(shifted);
}

/// Walks up the distribution from zero, for a small mean.
SHARDWOOD_HD inline std::int64_t BinomialByInversion(RandomKey key, std::int64_t n, double p) {
  auto rest = key.Uniform();
  auto mass = Exp(static_cast<double>(n) * Log(1 - p));
  std::int64_t k = 0;
  for (; rest > mass && k < n && mass > 0; ++k) {
    rest -= mass;
    mass *= p / (1 - p) * static_cast<double>(n - k) / static_cast<double>(k + 1);
  }
  return k;
}

/// Transformed rejection with squeeze (Hörmann, 1993), for a mean of 10 or more.
SHARDWOOD_HD inline std::int64_t BinomialByRejection(RandomKey key, double n, double p) {
  auto const deviation = sqrt(n * p * (1 - p));
  auto const b = 1.15 + 2.53 * deviation;
  auto const a = -0.0873 + 0.0248 * b + 0.01 * p;
  auto const mode = floor((n + 1) * p);
  for (std::uint64_t attempt = 0;; attempt += 2) {
    auto const u = key.With(attempt).Uniform() - 0.5;
    auto const v = key.With(attempt + 1).Uniform();
    auto const edge = 0.5 - fabs(u);
    auto const k = floor((2 * a / edge + b) * u + n * p + 0.5);
    if (k < 0 || k > n) continue;
    if ((edge >= 0.07 && v <= 0.92 - 4.2 / b) ||
        Log(v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b)) <=
            LogFactorial(mode) + LogFactorial(n - mode) - LogFactorial(k) - LogFactorial(n - k) +
                (k - mode) * Log(p / (1 - p))) {
      return static_cast<std::int64_t>(k);
    }
  }
}

}  // namespace detail

/// Draws how many of `n` trials succeed, if each does with the chance `part` / `whole`.
SHARDWOOD_HD inline std::int64_t Binomial(RandomKey key, std::int64_t n, std::int64_t part,
                                          std::int64_t whole) {
  // The methods below need a chance of at most a half, so count the failures if those are rarer.
  bool const flipped = part > whole - part;
  auto const smaller = flipped ? whole - part : part;
  std::int64_t hits = 0;
  if (smaller > 0) {
    auto const p = static_cast<double>(smaller) / static_cast<double>(whole);
    if (n <= 16) {
      for (std::int64_t draw = 0; draw < n; ++draw) hits += key.With(draw).Uniform() < p ? 1 : 0;
    } else if (static_cast<double>(n) * p < 10) {
      hits = detail::BinomialByInversion(key, n, p);
    } else {
      hits = detail::BinomialByRejection(key, static_cast<double>(n), p);
    }
  }
  return flipped ? n - hits : hits;
}

}  // namespace shardwood

// Counter-based random numbers: a draw depends on what it is for, never on who makes it or when.
#pragma once

#include <cstdint>

#include "runtime/portable.h"

namespace shardwood {

/// Keeps the uses of one round's key apart. The values are part of every sampled model.
enum class Purpose : std::uint8_t {
  kRows = 1,
  kBootstrap = 2,
  kTreeColumns = 3,
  kLevelColumns = 4,
  kNodeColumns = 5,
  kRankingPairs = 6,
  kDropout = 7,
  kTree = 8,
  kProjection = 9,
};

class RandomKey {
 public:
  RandomKey() = default;

  /// The root of all draws of one boosting round.
  SHARDWOOD_HD static RandomKey ForRound(std::int64_t seed, std::int64_t round) {
    return RandomKey{}
        .With(static_cast<std::uint64_t>(seed))
        .With(static_cast<std::uint64_t>(round));
  }

  /// An independent key for each `counter`: a tree, a global row, a global query.
  [[nodiscard]] SHARDWOOD_HD RandomKey With(std::uint64_t counter) const {
    // SplitMix64's step and finaliser (Steele, Lea and Flood, 2014).
    auto bits = bits_ + (counter + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
    RandomKey key{};
    key.bits_ = bits ^ (bits >> 31);
    return key;
  }
  [[nodiscard]] SHARDWOOD_HD RandomKey For(Purpose purpose) const {
    return With(static_cast<std::uint64_t>(purpose));
  }

  [[nodiscard]] SHARDWOOD_HD std::uint64_t Bits() const { return bits_; }
  /// In (0, 1).
  [[nodiscard]] SHARDWOOD_HD double Uniform() const {
    return (static_cast<double>(bits_ >> 12) + 0.5) * 0x1p-52;
  }

  bool operator==(RandomKey const&) const = default;

 private:
  std::uint64_t bits_ = 0;
};

}  // namespace shardwood

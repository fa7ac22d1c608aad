#include <bit>

#include "objective/pair_gradients.h"
#include "objective/team_sum.h"

namespace shardwood {
namespace {

/// Term i is what the row at `index` gets from its pair with the row at `first + i`.
struct PairsOfRow {
  PairView pairs;
  bool by_gap;
  std::size_t index;
  std::size_t first;

  SHARDWOOD_INLINE PairGradient operator()(std::size_t i) const {
    return pairs.GradientOf(by_gap, index, first + i);
  }
};

/// A top row pairs with its whole query, however long, so a team works on it.
struct SumPairsOfTopRow {
  PairView pairs;
  std::uint32_t const* indices;
  PairGradient* out;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t i) const {
    auto const index = indices[i];
    auto const query = pairs.queries[pairs.query_of[index]];
    auto const gradient = TeamSums(
        team, query.Size(), PairsOfRow{pairs, pairs.DividesByGap(query), index, query.begin});
    if (team.Lane() == 0) out[index] = gradient;
  }
};

/// Any other row pairs only with the top rows, so one thread is enough.
struct SumPairsOfLowerRow {
  PairView pairs;
  std::uint32_t top_k;
  PairGradient* out;

  SHARDWOOD_HD void operator()(std::size_t index) const {
    auto const query = pairs.queries[pairs.query_of[index]];
    if (index - query.begin < top_k) return;
    out[index] = TeamSums<8>(SoloTeam{}, top_k,
                             PairsOfRow{pairs, pairs.DividesByGap(query), index, query.begin});
  }
};

/// What a row gets from the rows that drew it as their partner. Their threads arrive in any order,
/// so they add fixed-point integers, whose sum does not depend on it.
struct Received {
  std::int64_t largest;  ///< The bits of the largest term, a double. They sort as it does.
  std::int64_t grad;
  std::int64_t hess;

  /// The fixed-point unit is 2 to this power. The sums stay below 2^62 units even if every draw of
  /// the query picks this row.
  [[nodiscard]] SHARDWOOD_HD int UnitExponent(Query const& query, std::uint32_t per_row) const {
    int const headroom = ExponentOf(static_cast<double>(query.Size()) * per_row) + 1;
    return ExponentOf(std::bit_cast<double>(largest) + 0x1p-200) + headroom - 61;
  }
};

/// The first two passes make the same draws.
enum class Pass : std::uint8_t {
  kMeasure,  ///< Each row sums the pairs that it drew, and raises each partner's `largest`.
  kSend,     ///< Each row adds to the fixed-point sums of its partners.
  kCollect,  ///< Each row adds what it has received to its own sum.
};

template <Pass kPass>
struct SampledPairsPass {
  PairView pairs;
  PairSampler sampler;
  Received* received;
  PairGradient* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const index = pairs.sorted_index[row];
    auto const query = pairs.queries[pairs.query_of[row]];
    if constexpr (kPass == Pass::kCollect) {
      auto const& own = received[index];
      double const unit = PowerOfTwo(own.UnitExponent(query, sampler.per_row));
      out[index][kGrad] += static_cast<float>(static_cast<double>(own.grad) * unit);
      out[index][kHess] += static_cast<float>(static_cast<double>(own.hess) * unit);
    } else {
      PairGradient sum{};  // `kAbsGrad` stays 0: sampled pairs are normalised by their number.
      sampler.ForEachPartner(
          query, static_cast<std::uint32_t>(row - query.begin), [&](std::uint32_t partner) {
            auto const other = pairs.sorted_index[partner];
            auto const gradient = pairs.GradientOf(pairs.DividesByGap(query), index, other);
            sum = {sum[kGrad] + gradient[kGrad], sum[kHess] + gradient[kHess]};
            Deliver(gradient, query, &received[other]);
          });
      if constexpr (kPass == Pass::kMeasure) out[index] = sum;
    }
  }

  SHARDWOOD_HD void Deliver(PairGradient const& gradient, Query const& query, Received* to) const {
    if constexpr (kPass == Pass::kMeasure) {
      double const size = std::max(gradient[kAbsGrad], gradient[kHess]);
      AtomicMax(&to->largest, std::bit_cast<std::int64_t>(size));
    } else {
      double const per_unit = PowerOfTwo(-to->UnitExponent(query, sampler.per_row));
      AtomicAdd(&to->grad, static_cast<std::int64_t>(-gradient[kGrad] * per_unit));
      AtomicAdd(&to->hess, static_cast<std::int64_t>(gradient[kHess] * per_unit));
    }
  }
};

}  // namespace

void SumTopPairs(Stream& stream, PairView const& pairs, std::uint32_t top_k,
                 std::span<std::uint32_t const> top_indices, std::span<PairGradient> out) {
  if (out.empty()) return;
  auto const grain = DivRoundUp(kDefaultGrain, top_k);
  ForEachTeam(stream, top_indices.size(), SumPairsOfTopRow{pairs, top_indices.data(), out.data()},
              DivRoundUp(grain * top_indices.size(), out.size()));
  ForEach(stream, out.size(), SumPairsOfLowerRow{pairs, top_k, out.data()}, grain);
}

void SumSampledPairs(Stream& stream, PairView const& pairs, PairSampler const& sampler,
                     std::span<PairGradient> out) {
  auto const received = Buffer<Received>::Zeros(stream, out.size());
  auto const grain = DivRoundUp(kDefaultGrain, sampler.per_row);
  ForEach(stream, out.size(),
          SampledPairsPass<Pass::kMeasure>{pairs, sampler, received.Data(), out.data()}, grain);
  ForEach(stream, out.size(),
          SampledPairsPass<Pass::kSend>{pairs, sampler, received.Data(), out.data()}, grain);
  ForEach(stream, out.size(),
          SampledPairsPass<Pass::kCollect>{pairs, sampler, received.Data(), out.data()});
}

}  // namespace shardwood

#include <bit>

#include "objective/pair_gradients.h"
#include "objective/team_sum.h"

namespace shardwood {
namespace {

struct PullsFrom {
  Pairs pairs;
  bool by_gap;
  std::size_t place;
  std::size_t first;

  SHARDWOOD_INLINE Pull operator()(std::size_t i) const {
    return pairs.On(by_gap, place, first + i);
  }
};

/// A top row pairs with its whole query, however long, so a team works on it.
struct PullOnTopRow {
  Pairs pairs;
  std::uint32_t const* places;
  Pull* out;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t i) const {
    auto const place = places[i];
    auto const query = pairs.queries[pairs.query_of[place]];
    auto const pull =
        TeamSums(team, query.Size(), PullsFrom{pairs, pairs.ByGap(query), place, query.begin});
    if (team.Lane() == 0) out[place] = pull;
  }
};

struct PullOnLowerRow {
  Pairs pairs;
  std::uint32_t top_k;
  Pull* out;

  SHARDWOOD_HD void operator()(std::size_t place) const {
    auto const query = pairs.queries[pairs.query_of[place]];
    if (place - query.begin < top_k) return;
    out[place] =
        TeamSums<8>(SoloTeam{}, top_k, PullsFrom{pairs, pairs.ByGap(query), place, query.begin});
  }
};

/// What a row gets from those that drew it. They come in any order, so they add integers, in a unit
/// that a first pass takes from their largest value.
struct Received {
  std::int64_t largest;  ///< A double's bits.
  std::int64_t grad;
  std::int64_t hess;

  [[nodiscard]] SHARDWOOD_HD int UnitExponent(Query const& query, std::uint32_t per_row) const {
    int const headroom = ExponentOf(static_cast<double>(query.Size()) * per_row) + 1;
    return ExponentOf(std::bit_cast<double>(largest) + 0x1p-200) + headroom - 61;
  }
};

enum class Pass : std::uint8_t { kMeasure, kSend, kCollect };

template <Pass kPass>
struct ExchangePulls {
  Pairs pairs;
  PartnerDraws draws;
  Received* received;
  Pull* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const place = pairs.place_of[row];
    auto const query = pairs.queries[pairs.query_of[row]];
    if constexpr (kPass == Pass::kCollect) {
      auto const& own = received[place];
      double const unit = PowerOfTwo(own.UnitExponent(query, draws.per_row));
      out[place][kGrad] += static_cast<float>(static_cast<double>(own.grad) * unit);
      out[place][kHess] += static_cast<float>(static_cast<double>(own.hess) * unit);
    } else {
      Pull sum{};
      draws.Of(query, static_cast<std::uint32_t>(row - query.begin), [&](std::uint32_t partner) {
        auto const other = pairs.place_of[partner];
        auto const pull = pairs.On(pairs.ByGap(query), place, other);
        sum = {sum[kGrad] + pull[kGrad], sum[kHess] + pull[kHess]};
        Deliver(pull, query, &received[other]);
      });
      if constexpr (kPass == Pass::kMeasure) out[place] = sum;
    }
  }

  SHARDWOOD_HD void Deliver(Pull const& pull, Query const& query, Received* to) const {
    if constexpr (kPass == Pass::kMeasure) {
      double const size = std::max(pull[kStrength], pull[kHess]);
      AtomicMax(&to->largest, std::bit_cast<std::int64_t>(size));
    } else {
      double const per_unit = PowerOfTwo(-to->UnitExponent(query, draws.per_row));
      AtomicAdd(&to->grad, static_cast<std::int64_t>(-pull[kGrad] * per_unit));
      AtomicAdd(&to->hess, static_cast<std::int64_t>(pull[kHess] * per_unit));
    }
  }
};

}  // namespace

void SumTopPairs(Stream& stream, Pairs const& pairs, std::uint32_t top_k,
                 std::span<std::uint32_t const> top_places, std::span<Pull> out) {
  if (out.empty()) return;
  auto const grain = DivRoundUp(kDefaultGrain, top_k);
  ForEachTeam(stream, top_places.size(), PullOnTopRow{pairs, top_places.data(), out.data()},
              DivRoundUp(grain * top_places.size(), out.size()));
  ForEach(stream, out.size(), PullOnLowerRow{pairs, top_k, out.data()}, grain);
}

void SumDrawnPairs(Stream& stream, Pairs const& pairs, PartnerDraws const& draws,
                   std::span<Pull> out) {
  auto const received = Buffer<Received>::Zeros(stream, out.size());
  auto const grain = DivRoundUp(kDefaultGrain, draws.per_row);
  ForEach(stream, out.size(),
          ExchangePulls<Pass::kMeasure>{pairs, draws, received.Data(), out.data()}, grain);
  ForEach(stream, out.size(), ExchangePulls<Pass::kSend>{pairs, draws, received.Data(), out.data()},
          grain);
  ForEach(stream, out.size(),
          ExchangePulls<Pass::kCollect>{pairs, draws, received.Data(), out.data()});
}

}  // namespace shardwood

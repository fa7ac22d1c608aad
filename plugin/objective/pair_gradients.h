// Adding up the pairs of a ranking objective.
#pragma once

#include <cstdint>
#include <span>

#include "objective/pairs.h"

namespace shardwood {

/// Queues the sum, for each place, of the pairs that have a row among their query's first `top_k`.
/// `top_places` lists those rows' places.
void SumTopPairs(Stream& stream, Pairs const& pairs, std::uint32_t top_k,
                 std::span<std::uint32_t const> top_places, std::span<Pull> out);

/// Queues the sum, for each place, of the pairs that its row drew or was drawn for.
void SumDrawnPairs(Stream& stream, Pairs const& pairs, PartnerDraws const& draws,
                   std::span<Pull> out);

}  // namespace shardwood

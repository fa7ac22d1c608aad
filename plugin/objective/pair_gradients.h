// Adds up, for each row, the gradients of all the pairs that it is in. There is one function for
// each `lambdarank_pair_method`. Both write `out` by sorted index, which pairs.h explains.
#pragma once

#include <cstdint>
#include <span>

#include "objective/pairs.h"

namespace shardwood {

/// "topk": queues the sums over the pairs that have at least one row among the first `top_k`
/// positions of their query. `top_indices` lists the sorted indices of those top rows.
void SumTopPairs(Stream& stream, PairView const& pairs, std::uint32_t top_k,
                 std::span<std::uint32_t const> top_indices, std::span<PairGradient> out);

/// "mean": queues the sums over the sampled pairs. A pair counts both for the row that drew it and
/// for the partner.
void SumSampledPairs(Stream& stream, PairView const& pairs, PairSampler const& sampler,
                     std::span<PairGradient> out);

}  // namespace shardwood

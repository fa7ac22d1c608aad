#pragma once

#include <cstdint>

#include "data/layout/column.h"
#include "runtime/random.h"

namespace shardwood {

/// Draws exactly `n_draws` rows with replacement, in proportion to `weights` unless those are
/// absent.
///
/// Each row's factor is its count. With weights it is also scaled by mean weight / own weight,
/// because the gradients carry the weight already and it must not count twice.
///
/// The draws are split down a fixed binary tree over the global rows, with one keyed binomial draw
/// a node. A shard descends only into its own range, so any layout gives the same counts.
void DrawBootstrap(std::int64_t n_draws, Column<float> const& weights, RandomKey key,
                   Column<float>* factors);

}  // namespace shardwood

// Bootstrap sampling: drawing rows with replacement, as a random forest does.
//
// Think of a fixed binary tree over the global row numbers, whose nodes are aligned ranges of
// 2^level rows. Its root gets all the draws, and each node divides its draws between its halves
// with one binomial draw, keyed by its range. A shard follows only the branches that lead to its
// own rows, so every layout gives each row the same count.
#pragma once

#include <cstdint>

#include "collective/communicator.h"
#include "data/layout/column.h"
#include "runtime/random.h"

namespace shardwood {

/// Draws exactly `n_draws` rows with replacement, in proportion to `weights` unless those are
/// absent.
///
/// A row's factor is how often it was drawn. With weights it is also scaled by mean weight / own
/// weight, because the gradients carry the weight already and it must not count twice.
void DrawBootstrap(Communicator& comm, std::int64_t n_draws, Column<float> const& weights,
                   RandomKey key, Column<float>* factors);

}  // namespace shardwood

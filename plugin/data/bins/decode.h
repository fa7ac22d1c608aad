// Turns bins back into values, which is how a ShardedDMatrix is read for a prediction or a slice.
#pragma once

#include <functional>
#include <vector>

#include "data/bins/bins.h"
#include "data/input/recoding.h"

namespace shardwood {

/// The entry that stands for each bin: a numeric bin's lower edge, or a category's code after
/// `recoding`. A lower edge falls into its own bin again, so it lies on the same side of every cut
/// as the values in that bin.
std::vector<Entry> EntryOfEachBin(Cuts const& cuts, std::vector<std::uint8_t> const& categorical,
                                  Recoding const& recoding);

/// Visits all rows in host memory, with the values of `EntryOfEachBin`.
void Decode(BinnedMatrix const& bins, Recoding const& recoding,
            std::function<void(HostPage const&)> const& visit);

}  // namespace shardwood

// From a source's values to bins on the shards, and back.
#pragma once

#include <cstddef>
#include <functional>

#include "data/bins/bins.h"

namespace shardwood {

/// Sketches and bins `source`, in no more memory than the bins and a round's vectors take later:
/// first it reads a batch of columns at a time, and then a piece of rows. Only a sparse source is
/// loaded whole. A collective. See `Sketch` for the arguments.
BinnedMatrix Ingest(LayoutPtr const& layout, RowSource const& source, Column<float> const& weights,
                    int max_bin, Cuts const& given);

/// Visits all rows with each bin's lower edge for its value, and `recode(column, code)` for each
/// category. These fall into the same bins again, and on the same side of each cut.
void Decode(BinnedMatrix const& bins, std::function<float(std::size_t, float)> const& recode,
            std::function<void(HostPage const&)> const& visit);

}  // namespace shardwood

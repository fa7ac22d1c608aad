// Turns a source's values into bins on the shards: first the sketch, and then the binning.
#pragma once

#include "collective/communicator.h"
#include "data/bins/bins.h"

namespace shardwood {

/// Sketches and bins `source`. See `Sketch` for `weights`, `max_bin` and `given`.
///
/// A dense source is read twice: a batch of columns at a time for the sketch, and then a piece of
/// rows at a time for the bins. That needs no more memory than training takes later. A sparse
/// source is loaded whole.
BinnedMatrix Ingest(Communicator& comm, LayoutPtr const& layout, RowSource const& source,
                    Column<float> const& weights, int max_bin, Cuts const& given);

}  // namespace shardwood

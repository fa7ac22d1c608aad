// The split search on histograms that have occupancy bitmaps. It finds the same splits as the
// search on full histograms does.
#pragma once

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// What `SearchFeatures` does if `tree.occupancy` is set.
void SearchOccupiedBins(Stream& stream, TreeView const& tree, SplitBatch batch);

}  // namespace shardwood

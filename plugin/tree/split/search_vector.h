// The split search of a tree with vector leaves. `SearchFeatures` calls it.
#pragma once

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

void SearchVectorLeaves(Stream& stream, TreeView const& tree, SplitBatch batch);

}  // namespace shardwood

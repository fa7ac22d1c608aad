// Building histograms: for each bin of each feature, the sum of the gradients of a node's rows. The
// CPU's code is in histogram.cc and the GPU's in histogram_gpu.cu. Both add the same integers.
#pragma once

#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// The most features and bins in a table, the part of a histogram that one GPU block keeps in
/// shared memory.
constexpr std::uint32_t kTableFeatures = 32;
constexpr std::uint32_t kTableBins = 256 * kTableFeatures;

/// How many consecutive features each table takes: the largest power of two with which none has too
/// many bins. 0 if one feature alone has.
std::uint32_t FeaturesPerTable(Cuts const& cuts);

/// Queues adding the device's rows to the histograms of the `kBuilt` nodes that `batch` made.
void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch);

namespace gpu {
void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch);
}  // namespace gpu

}  // namespace shardwood

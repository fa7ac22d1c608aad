// Building histograms: for each bin of each feature, the sum of the gradients of a node's rows. The
// CPU's code is in histogram.cc and the GPU's in histogram_gpu.cu. Both add the same integers.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/stream.h"
#include "tree/grow/tree_view.h"

namespace shardwood {

/// The most features and bins in a table, the part of a histogram that one GPU block keeps in
/// shared memory.
constexpr std::uint32_t kTableFeatures = 32;
constexpr std::uint32_t kTableBins = 256 * kTableFeatures;

/// The first feature of each table, and then the number of features. A feature that has more bins
/// than a table is the last of its table, which holds only its first bins.
std::vector<std::uint32_t> TableStarts(Cuts const& cuts);

/// Queues adding the device's rows to the histograms of the `kBuilt` nodes that `batch` made. For
/// dense bins, a GPU's launch is sized as if it had `n_spared` multiprocessors less.
void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch, int n_spared = 0);

namespace gpu {
void BuildHistograms(Stream& stream, TreeView const& tree, SplitBatch batch, int n_spared);
}  // namespace gpu

}  // namespace shardwood

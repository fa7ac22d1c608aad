#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream.h"
#include "tree/grow/state.h"

namespace shardwood {

/// What a GPU's block sums at a time, at most.
constexpr std::uint32_t kTableFeatures = 32;
constexpr std::uint32_t kTableBins = 256 * kTableFeatures;

/// How many features such a table can take, wherever it starts: a power of two, or 0.
std::uint32_t FeaturesPerTable(Cuts const& cuts);

/// Queues adding the device's rows to the histograms of the `kBuilt` nodes that `jobs` made.
void BuildHistograms(Stream& stream, TreeView const& tree, Jobs jobs);

/// Queues adding the first `n_rows` gradients to `counts`, `kClassesPerTarget` for each target.
void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts);

namespace gpu {
void BuildHistograms(Stream& stream, TreeView const& tree, Jobs jobs);
void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts);
}  // namespace gpu

}  // namespace shardwood

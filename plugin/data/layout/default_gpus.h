// Which GPUs `n_gpus=-1` takes first, and how many of them pay off.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "runtime/device.h"

namespace shardwood {

/// `LinkBetween`, or a made-up machine in a test.
using Links = std::function<PeerLink(int, int)>;

/// The `ordinals` in the order in which to take them: `first`, and then those that it reaches
/// quickest.
std::vector<int> OrderByLinks(std::vector<int> ordinals, int first, Links const& links);

/// How many of the first `ordinals` are quickest, by the cost model of docs/gpus.md.
int GpusThatPayOff(std::size_t n_rows, std::size_t n_columns, std::span<int const> ordinals,
                   Links const& links);

}  // namespace shardwood

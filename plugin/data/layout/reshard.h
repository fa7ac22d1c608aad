// Moves rows between devices when a layout changes.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "data/layout/layout.h"
#include "runtime/buffer.h"

namespace shardwood {

/// Moves `parts`, which has one buffer a rank, from one layout to another. On failure `parts` is
/// unchanged. `bytes_before(row)` tells how many bytes of one plane precede a row of this process.
///
/// A stream that has exactly the same rows as before keeps its buffer. Any other gets a new one,
/// because that is the only way to give back the memory of the rows that have left. Rows that stay
/// are then copied within the device, and the others come straight from their old device.
void MoveRows(Layout const& from, Layout const& to,
              std::function<std::size_t(std::size_t)> const& bytes_before, std::size_t planes,
              std::vector<Buffer<std::byte>>* parts);

}  // namespace shardwood

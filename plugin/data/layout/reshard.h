#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "data/layout/layout.h"
#include "runtime/buffer.h"

namespace shardwood {

/// Moves per-row bytes, one buffer a rank, from one layout to another.
///
/// `bytes_before(row)` gives the bytes of one plane that precede a global row. A device that keeps
/// exactly its rows keeps its buffer. Any other gets a new one, which is the only way to return the
/// memory of the rows that left: rows that stay are copied inside the device, and the rest come
/// straight from their old device. On failure `parts` is unchanged.
void MoveRows(Layout const& from, Layout const& to,
              std::function<std::size_t(std::size_t)> const& bytes_before, std::size_t planes,
              std::vector<Buffer<std::byte>>* parts);

}  // namespace shardwood

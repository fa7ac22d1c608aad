// Counts a tree's gradients by magnitude class, from which `ChooseScale` picks the fixed point.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream.h"
#include "tree/gradient_slice.h"
#include "tree/histogram/fixed_point.h"

namespace shardwood {

/// Queues counting the non-zero gradients and hessians of the first `n_rows` rows. It adds to
/// `counts`, which has `kClassesPerTarget` values for each target.
void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts);

namespace gpu {
void CountMagnitudes(Stream& stream, GradientView gradients, std::size_t n_rows,
                     std::int64_t* counts);
}  // namespace gpu

}  // namespace shardwood

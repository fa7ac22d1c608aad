// `multi_projection_ratio`: trees with vector leaves choose their splits on a few random
// combinations of the targets, which makes their histograms smaller. The leaves keep all targets.
#pragma once

#include <cstddef>
#include <vector>

#include "data/gradient.h"
#include "runtime/random.h"
#include "tree/gradient_slice.h"
#include "tree/params.h"

namespace shardwood {

/// How many combinations of `n_targets` targets choose the splits. If that is `n_targets`, nothing
/// is projected. Throws if the other parameters rule a projection out.
std::size_t CountComponents(TreeParams const& params, std::size_t n_targets);

/// Orthonormal vectors in random directions, as [component][target]. `round` is the round's key.
std::vector<double> RandomBasis(std::size_t n_targets, std::size_t n_components, RandomKey round);

/// Queues projecting each row of `gradients` on the round's basis, into `out`.
GradientSlice ProjectGradients(GradientSlice gradients, std::size_t n_components, RandomKey round,
                               Gradients* out);

/// A gain is a sum over the components, so the least gain shrinks with their number.
inline float ProjectedGamma(float gamma, std::size_t n_targets, std::size_t n_components) {
  return gamma * (static_cast<float>(n_components) / static_cast<float>(n_targets));
}

}  // namespace shardwood

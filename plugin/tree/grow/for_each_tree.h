// `ForEachTeam` for all trees of a batch, in one launch. Only `.cu` files may include this.
#pragma once

#include "runtime/team.h"
#include "tree/grow/tree_view.h"

namespace shardwood {
namespace detail {

template <typename Body>
SHARDWOOD_HD Body InTree(Body body, std::uint32_t tree) {
  body.tree = body.tree.OfTree(tree);
  return body;
}

#if SHARDWOOD_CUDA
/// The grid is (items; tree).
template <typename Body>
__global__ void __launch_bounds__(WarpTeam::kPerBlock* kWarpSize)
    EachTreeKernel(std::size_t n, __grid_constant__ Body const body) {
  AwaitEarlierKernels();
  if (auto const i = WarpTeam::Item(); i < n) InTree(body, blockIdx.y)(WarpTeam{}, i);
}
#endif

}  // namespace detail

/// Queues `body(team, i)` for each i in [0, n) and each tree. The functor's member `tree` is the
/// view of the batch when it is passed, and that of one tree when it is called.
template <typename Body>
void ForEachTeamInEachTree(Stream const& stream, std::size_t n, Body const& body,
                           std::size_t grain = 1) {
  auto const n_trees = body.tree.trees.count;
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) {
    return Launch(stream, detail::EachTreeKernel<Body>, WarpTeam::ShapeFor(n, n_trees), n, body);
  }
#endif
  for (std::uint32_t tree = 0; tree < n_trees; ++tree) {
    ForEachTeamOnCpu(stream, n, detail::InTree(body, tree), grain);
  }
}

}  // namespace shardwood

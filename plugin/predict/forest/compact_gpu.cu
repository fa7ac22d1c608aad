// The GPU kernel for trees in the compact format.
#include <algorithm>

#include "predict/forest/compact.h"
#include "predict/forest/tiles.cuh"
#include "predict/knob.h"

namespace shardwood::predict::gpu {
namespace {

constexpr int kMaxThreads = 1024;

/// What a block holds of the trees at a time: the first `nodes` of each of `trees` trees.
struct Stage {
  std::uint32_t trees;
  std::uint32_t nodes;  ///< Even.
  bool check_all;
};

/// Takes each of `nodes` down its tree for as long as the children have indices below `end`.
template <int kWalks, Splits kSplits>
__device__ void Descend(ForestView const& forest, DenseRow<kWarpSize> row,
                        CompactNode const* const (&trees)[kWalks], std::uint32_t end,
                        CompactNode (&nodes)[kWalks]) {
  auto const any_goes_on = [&] {
    bool goes_on = false;
    for (auto const& node : nodes) goes_on |= node.HasChildrenBelow(end);
    return goes_on;
  };
  while (any_goes_on()) {
    std::uint32_t children[kWalks];
    for (int walk = 0; walk < kWalks; ++walk)
      children[walk] = nodes[walk].template Child<kSplits>(forest, row);
    for (int walk = 0; walk < kWalks; ++walk) {
      if (nodes[walk].HasChildrenBelow(end)) nodes[walk] = trees[walk][children[walk]];
    }
  }
}

/// Adds trees [first, last) to a row, `kWalks` at a time. Their hot nodes lie at `staged`.
template <int kWalks, Splits kSplits, bool kStaged>
__device__ void AddTrees(LinkedView const& trees, CompactView const& compact, std::uint32_t first,
                         std::uint32_t last, CompactNode const* staged, std::uint32_t n_staged,
                         RowAndMargins const& tile) {
  for (; first + kWalks <= last; first += kWalks, staged += kWalks * n_staged) {
    CompactNode const* hot[kWalks];
    CompactNode const* whole[kWalks];
    CompactNode nodes[kWalks];
    for (int walk = 0; walk < kWalks; ++walk) {
      hot[walk] = staged + walk * n_staged;
      whole[walk] = compact.nodes + compact.trees[first + walk].first;
      nodes[walk] = kStaged ? hot[walk][kCompactRoot] : whole[walk][kCompactRoot];
    }
    if (kStaged) Descend<kWalks, kSplits>(trees.forest, {tile.values}, hot, n_staged, nodes);
    Descend<kWalks, kSplits>(trees.forest, {tile.values}, whole, CompactNode::kNoChild, nodes);
    for (int walk = 0; walk < kWalks; ++walk) {
      trees.AddLeaf<kWarpSize>(first + walk, nodes[walk].value, tile.margins);
    }
  }
  if constexpr (kWalks > 1) {
    AddTrees<1, kSplits, kStaged>(trees, compact, first, last, staged, n_staged, tile);
  }
}

/// One thread for each row. The trees' hot nodes pass through shared memory in stages, with double
/// buffering: the block walks one stage while the next is being copied. A walk that leaves the hot
/// nodes goes on in global memory. The two buffers come first in shared memory, and then the tiles.
template <int kWalks, Splits kSplits, bool kStaged>
__global__ void __launch_bounds__(kMaxThreads, 1)
    AddCompactKernel(LinkedView const trees, CompactView const compact, RawView const rows,
                     Stage const stage, float* margins) {
  extern __shared__ __align__(16) CompactNode buffers[];
  AwaitEarlierKernels();
  auto const buffer_nodes = stage.trees * stage.nodes;
  auto const start_stage = [&](std::uint32_t first, std::uint32_t buffer) {
    for (std::uint32_t i = 0; kStaged && i < stage.trees && first + i < trees.end; ++i) {
      auto const tree = compact.trees[first + i];
      StartCopy(buffers + buffer * buffer_nodes + i * stage.nodes, compact.nodes + tree.first,
                min(stage.nodes, tree.size));
    }
    __pipeline_commit();
  };
  start_stage(trees.begin, 0);
  RowAndMargins const tile{reinterpret_cast<float*>(buffers + 2 * buffer_nodes), trees.forest, rows,
                           margins};
  // A step is shorter if no row of the warp has a missing value.
  bool has_missing = kSplits == Splits::kAny || stage.check_all;
  for (std::uint32_t feature = 0; feature < trees.forest.n_features; ++feature) {
    has_missing |= IsNan(tile.values[feature * kWarpSize]);
  }
  has_missing = __any_sync(kFullWarp, has_missing) != 0;
  for (std::uint32_t first = trees.begin, buffer = 0; first < trees.end;
       first += stage.trees, buffer ^= 1) {
    __pipeline_wait_prior(0);
    // After this barrier the stage has arrived, and no thread still reads the other buffer.
    __syncthreads();
    start_stage(first + stage.trees, buffer ^ 1);
    if (!tile.HasRow()) continue;  // It still helps to copy.
    auto const last = min(first + stage.trees, trees.end);
    auto const* const staged = buffers + buffer * buffer_nodes;
    if (kSplits == Splits::kAny || has_missing) {
      AddTrees<kWalks, kSplits, kStaged>(trees, compact, first, last, staged, stage.nodes, tile);
    } else {
      AddTrees<kWalks, Splits::kNumericAndPresent, kStaged>(trees, compact, first, last, staged,
                                                            stage.nodes, tile);
    }
  }
  tile.StoreMargins();
}

template <int kWalks>
auto* KernelFor(bool numeric, bool staged) {
  if (!staged) {
    return numeric ? AddCompactKernel<kWalks, Splits::kNumeric, false>
                   : AddCompactKernel<kWalks, Splits::kAny, false>;
  }
  return numeric ? AddCompactKernel<kWalks, Splits::kNumeric, true>
                 : AddCompactKernel<kWalks, Splits::kAny, true>;
}

}  // namespace

bool AddCompact(Stream& stream, LinkedView const& trees, CompactView const& compact,
                RawView const& rows, float* margins) {
  if (rows.n_rows < 4096 || Knob("SW_COMPACT", 1) == 0) return false;
  auto const gpu = PropertiesOf(stream);
  auto const row_bytes = RowAndMargins::RowBytes(trees.forest);
  auto const walks = Knob("SW_WALKS", 2);
  Stage const stage{static_cast<std::uint32_t>(Knob("SW_TREES", walks)),
                    std::min<std::uint32_t>(compact.largest, Knob("SW_HOT", 2048)),
                    Knob("SW_NAN", 0) != 0};
  auto const shape = ShapeForRows(gpu, rows.n_rows, Knob("SW_THREADS", kMaxThreads),
                                  2 * stage.trees * stage.nodes * sizeof(CompactNode), row_bytes,
                                  gpu.shared_bytes_per_block);
  if (shape.threads == 0) return false;
  bool const staged = stage.nodes > 0;
  Launch(stream,
         walks == 1   ? KernelFor<1>(trees.numeric, staged)
         : walks == 2 ? KernelFor<2>(trees.numeric, staged)
                      : KernelFor<4>(trees.numeric, staged),
         shape, trees, compact, rows, stage, margins);
  return true;
}

}  // namespace shardwood::predict::gpu

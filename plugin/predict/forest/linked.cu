#include <algorithm>

#include "predict/forest/linked.h"
#include "predict/scratch.h"
#include "runtime/buffer.h"
#include "runtime/for_each.h"

namespace shardwood::predict {
namespace {

/// The general kernel: one thread for each row. It takes any rows and any trees.
struct AddToRow {
  LinkedView trees;
  RawView rows;
  float* margins;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    trees.Add<4, Splits::kAny>(trees.begin, trees.end, AnyRow{rows, row},
                               margins + row * trees.forest.n_outputs);
  }
};

/// The CPU's loop for dense rows. All rows of a block pass through a few trees before the next few
/// are started, so that both the rows and the trees stay in the cache.
template <Splits kSplits>
void AddToBlock(LinkedView const trees, RawView const rows, float* margins) {
  constexpr int kWalks = 8;
  for (auto first = trees.begin; first < trees.end; first += kWalks) {
    auto const last = std::min(first + kWalks, trees.end);
    for (std::size_t row = 0; row < rows.n_rows; ++row) {
      trees.Add<kWalks, kSplits>(first, last, DenseRow{rows.dense + row * rows.n_columns},
                                 margins + row * trees.forest.n_outputs);
    }
  }
}

/// Whether no value is missing. For rows so wide that looking would cost more than it saves in the
/// walks, it does not look and returns false.
bool HasNoMissingValues(RawView const& rows, std::size_t n_trees) {
  constexpr std::size_t kCellsPerWalk = 16;
  if (rows.n_columns > kCellsPerWalk * n_trees) return false;
  std::uint32_t missing = 0;
  for (std::size_t i = 0; i < rows.n_rows * rows.n_columns; ++i)
    missing |= MaskOf(IsNan(rows.dense[i]));
  return missing == 0;
}

void AddToDenseRowsOnCpu(LinkedView const& trees, RawView const& rows, float* margins) {
  ParallelRanges(rows.n_rows, 2048, [&](std::size_t begin, std::size_t end) {
    RawView const block{end - begin, rows.n_columns, rows.dense + begin * rows.n_columns};
    auto* const add = DispatchSplits(
        trees, block, [](auto splits) { return &AddToBlock<decltype(splits)::value>; });
    add(trees, block, margins + begin * trees.forest.n_outputs);
  });
}

/// Finds the leaf for one pair of a row and a tree. Writes its id if `kIds`, and otherwise its
/// `Node::value`, to `out`, which is [row][tree].
template <bool kIds>
struct StoreLeaf {
  LinkedView trees;
  RawView rows;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const n_trees = trees.end - trees.begin;
    auto const tree = trees.begin + static_cast<std::uint32_t>(i % n_trees);
    auto const leaf = FindLeaf(trees.forest, tree, AnyRow{rows, i / n_trees});
    out[i] = kIds ? static_cast<float>(leaf.extra) : leaf.value;
  }
};

/// Adds the leaves that `StoreLeaf` has found to the margin of one row and output, in tree order.
struct AddStoredLeaves {
  LinkedView trees;
  float const* leaves;
  float* margins;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const n_outputs = trees.forest.n_outputs;
    margins[i] =
        trees.SumLeaves(trees.begin, trees.end, leaves + i / n_outputs * (trees.end - trees.begin),
                        i % n_outputs, margins[i]);
  }
};

}  // namespace

Splits SplitsOf(LinkedView const& trees, RawView const& rows) {
  if (!trees.numeric) return Splits::kAny;
  return HasNoMissingValues(rows, trees.end - trees.begin) ? Splits::kNumericAndPresent
                                                           : Splits::kNumeric;
}

void AddLinked(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins) {
  bool const dense = IsDenseWithAllFeatures(rows, trees.forest);
  if (dense && !stream.IsGpu()) {
    stream.BeginCpuLaunch();
    AddToDenseRowsOnCpu(trees, rows, margins);
    return;
  }
#if SHARDWOOD_CUDA
  constexpr std::size_t kManyTrees = 8;
  constexpr std::size_t kMaxLeafBytes = std::size_t{64} << 20;
  if (auto const n_trees = trees.end - trees.begin; stream.IsGpu() && n_trees >= kManyTrees) {
    auto const leaf_bytes = rows.n_rows * n_trees * sizeof(float);
    if (rows.n_rows < kManyGpuRows && leaf_bytes <= kMaxLeafBytes &&
        ScratchBytes(stream.GetDevice(), leaf_bytes) == leaf_bytes) {
      return AddLinkedByTree(stream, trees, rows, margins);
    }
    if (dense && gpu::AddLinkedInTiles(stream, trees, rows, margins)) return;
  }
#endif
  ForEach(stream, rows.n_rows, AddToRow{trees, rows, margins}, 256);
}

void AddLinkedByTree(Stream& stream, LinkedView const& trees, RawView const& rows, float* margins) {
  Buffer<float> const leaves{stream, rows.n_rows * (trees.end - trees.begin)};
  ForEach(stream, leaves.Size(), StoreLeaf<false>{trees, rows, leaves.Data()});
  ForEach(stream, rows.n_rows * trees.forest.n_outputs,
          AddStoredLeaves{trees, leaves.Data(), margins});
}

void FindLeafIds(Stream& stream, LinkedView const& trees, RawView const& rows, float* out) {
  ForEach(stream, rows.n_rows * (trees.end - trees.begin), StoreLeaf<true>{trees, rows, out});
}

}  // namespace shardwood::predict

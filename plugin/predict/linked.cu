#include "predict/linked.h"
#include "predict/walk.h"
#include "runtime/for_each.h"

namespace shardwood::predict {
namespace {

struct AddToRow {
  LinkedView trees;
  RawView rows;
  float* margins;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const& forest = trees.forest;
    auto* const out = margins + row * forest.n_outputs;
    for (auto tree = trees.begin; tree < trees.end; ++tree) {
      auto const leaf = FindLeaf(forest, tree, AnyRow{rows, row}).value;
      auto const output = forest.trees[tree].output;
      if (output != Tree::kAllOutputs) {
        out[output] += trees.Weight(tree) * leaf;
        continue;
      }
      auto const* values = LeafVector(forest, leaf);
      for (std::uint32_t k = 0; k < forest.n_outputs; ++k) out[k] += trees.Weight(tree) * values[k];
    }
  }
};

struct FindLeafId {
  LinkedView trees;
  RawView rows;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const n_trees = trees.end - trees.begin;
    auto const tree = trees.begin + static_cast<std::uint32_t>(i % n_trees);
    out[i] = static_cast<float>(FindLeaf(trees.forest, tree, AnyRow{rows, i / n_trees}).extra);
  }
};

}  // namespace

void AddLinked(Device& device, LinkedView const& trees, RawView const& rows, float* margins) {
  ForEach(device, rows.n_rows, AddToRow{trees, rows, margins}, 256);
}

void FindLeafIds(Device& device, LinkedView const& trees, RawView const& rows, float* out) {
  ForEach(device, rows.n_rows * (trees.end - trees.begin), FindLeafId{trees, rows, out});
}

}  // namespace shardwood::predict

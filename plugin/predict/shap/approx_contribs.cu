// The kernel for approximate contributions, which shap.h declares.
#include "predict/shap/shap.h"
#include "runtime/for_each.h"

namespace shardwood::predict {
namespace {

struct CreditSplits {
  LinkedView trees;
  float const* means;
  RawView rows;
  bool interactions;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const& forest = trees.forest;
    auto const size = ShapValuesPerOutput(forest.n_features, interactions);
    // The diagonal of a matrix with n_features + 1 columns has a stride of one more than that.
    std::size_t const stride = interactions ? forest.n_features + 2 : 1;
    for (auto tree = trees.begin; tree < trees.end; ++tree) {
      auto* const result = out + (row * forest.n_outputs + forest.trees[tree].output) * size;
      auto at = forest.trees[tree].root;
      for (Node node = forest.nodes[at]; !node.IsLeaf(); node = forest.nodes[at]) {
        auto const next = node.left + GoesRight(forest, node, rows.At(row, node.feature));
        result[node.feature * stride] += trees.Weight(tree) * (means[next] - means[at]);
        at = next;
      }
    }
  }
};

}  // namespace

void ComputeApproxContribs(Stream& stream, LinkedView const& trees, float const* means,
                           RawView const& rows, bool interactions, float* out) {
  ZeroShapValues(stream, trees.forest, rows.n_rows, interactions, out);
  ForEach(stream, rows.n_rows, CreditSplits{trees, means, rows, interactions, out}, 64);
}

}  // namespace shardwood::predict

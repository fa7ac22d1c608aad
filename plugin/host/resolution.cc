#include "host/resolution.h"

#include <algorithm>
#include <iomanip>
#include <vector>

#include "data/bins.h"
#include "runtime/error.h"
#include "src/gbm/gbtree_model.h"
#include "src/tree/tree_view.h"

namespace shardwood::host {
namespace {

template <typename View>
void CheckTree(FeatureSummary const& bins, View const& tree, int index) {
  constexpr char const* kRemedy =
      " Use a DMatrix or inplace_predict, or build the ShardedDMatrix with ref= set to the matrix "
      "that the model was trained on.";
  auto const& types = tree.GetCategoriesMatrix().split_type;
  for (std::vector<int> open{0}; !open.empty();) {
    auto const node = open.back();
    open.pop_back();
    if (tree.IsLeaf(node)) continue;
    open.insert(open.end(), {tree.LeftChild(node), tree.RightChild(node)});
    auto const feature = tree.SplitIndex(node);
    if (feature >= bins.cuts.Features() || bins.categorical[feature] != 0) continue;
    if (static_cast<std::size_t>(node) < types.size() &&
        types[node] == xgboost::FeatureType::kCategorical) {
      Fail("Tree ", index, " splits feature ", feature,
           " by category, but this ShardedDMatrix has ",
           "binned it as a number. Pass feature_types to its constructor.");
    }
    auto const threshold = tree.SplitCond(node);
    auto const* const cuts = bins.cuts.values.data() + bins.cuts.starts[feature];
    if (threshold == -kInfinity ||
        std::binary_search(cuts, cuts + bins.cuts.Bins(feature), threshold)) {
      continue;
    }
    Fail("Tree ", index, " splits feature ", feature, " at ", std::setprecision(9), threshold,
         ", which is not one of the cuts of this ShardedDMatrix, so its bins cannot tell the two ",
         "sides apart.", kRemedy);
  }
}

}  // namespace

void CheckResolves(FeatureSummary const* bins, xgboost::gbm::GBTreeModel const& model, int begin,
                   int end) {
  for (auto index = begin; bins != nullptr && index < end; ++index) {
    auto const& tree = *model.trees[index];
    if (tree.IsMultiTarget()) {
      CheckTree(*bins, tree.HostMtView(), index);
    } else {
      CheckTree(*bins, tree.HostScView(), index);
    }
  }
}

}  // namespace shardwood::host

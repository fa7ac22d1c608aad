#include "api/cut_check.h"

#include <algorithm>
#include <iomanip>
#include <vector>

#include "data/bins/bins.h"
#include "runtime/error.h"

namespace shardwood::api {
namespace {

using predict::SourceNode;

void CheckTree(FeatureSummary const& bins, std::vector<SourceNode> const& nodes, int index) {
  constexpr char const* kRemedy =
      " Use a DMatrix or inplace_predict, or build the ShardedDMatrix with ref= set to the matrix "
      "that the model was trained on.";
  for (std::vector<int> open{0}; !open.empty();) {
    auto const& node = nodes[open.back()];
    open.pop_back();
    if (node.left < 0) continue;
    open.insert(open.end(), {node.left, node.right});
    auto const feature = node.feature;
    if (feature >= bins.cuts.Features() || bins.categorical[feature] != 0) continue;
    if (node.categorical) {
      Fail("Tree ", index, " splits feature ", feature,
           " by category, but this ShardedDMatrix has ",
           "binned it as a number. Pass feature_types to its constructor.");
    }
    auto const threshold = node.threshold;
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

void CheckSplitsLieOnCuts(FeatureSummary const* bins, ModelView const& model, int begin, int end) {
  std::vector<SourceNode> nodes;
  for (auto index = begin; bins != nullptr && index < end; ++index) {
    model.ReadTree(index, &nodes);
    CheckTree(*bins, nodes, index);
  }
}

}  // namespace shardwood::api

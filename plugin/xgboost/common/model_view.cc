#include "xgboost/common/model_view.h"

#include <span>

#include "release.h"
#include "runtime/error.h"
#include "src/tree/tree_view.h"

namespace shardwood::adapter {
namespace {

using predict::SourceNode;

/// A leaf whose values cannot be found gets none, and is refused if a row can reach it.
void ReadLeaf(xgboost::tree::MultiTargetTreeView const& tree, int id, SourceNode* node) {
  auto const number = static_cast<std::size_t>(tree.RightChild(id));
  if (number >= tree.leaf_weights.Shape(0)) return;
  node->values = {&tree.leaf_weights(number, 0), tree.NumTargets()};
}

/// A scalar leaf keeps its value in place of a threshold.
void ReadLeaf(xgboost::tree::ScalarTreeView const&, int, SourceNode* node) {
  node->values = {&node->threshold, 1};
}

template <typename View>
void ReadNodes(View const& tree, int tree_index, std::vector<SourceNode>* nodes) {
  auto const& sets = tree.GetCategoriesMatrix();
  nodes->resize(tree.Size());
  for (int id = 0; id < tree.Size(); ++id) {
    auto& node = (*nodes)[id];
    node = {.left = tree.LeftChild(id),
            .right = tree.RightChild(id),
            .feature = tree.SplitIndex(id),
            .threshold = tree.SplitCond(id),
            .missing_left = tree.DefaultLeft(id),
            .cover = tree.SumHess(id)};
    if (tree.IsLeaf(id)) {
      ReadLeaf(tree, id, &node);
      continue;
    }
    auto const place = static_cast<std::size_t>(id);
    node.categorical = place < sets.split_type.size() &&
                       sets.split_type[place] == xgboost::FeatureType::kCategorical;
    if (!node.categorical) continue;
    if (place >= sets.node_ptr.size() ||
        sets.node_ptr[place].beg + sets.node_ptr[place].size > sets.categories.size()) {
      Fail("The model is damaged: node ", id, " of tree ", tree_index, " lacks its categories.");
    }
    node.categories = {sets.categories.data() + sets.node_ptr[place].beg,
                       sets.node_ptr[place].size};
  }
}

}  // namespace

std::uint32_t TreeModelView::Features() const { return release::ShapeOf(model_).num_feature; }

std::uint32_t TreeModelView::Outputs() const { return release::ShapeOf(model_).OutputLength(); }

std::vector<float> TreeModelView::BaseScores() const {
  auto const stored = release::ShapeOf(model_).BaseScore(xgboost::DeviceOrd::CPU()).Values();
  std::vector<float> scores{stored.begin(), stored.end()};
  scores.resize(Outputs(), stored[0]);
  return scores;
}

std::uint32_t TreeModelView::ReadTree(int index, std::vector<SourceNode>* nodes) const {
  auto const& tree = *model_.trees[index];
  if (tree.IsMultiTarget()) {
    ReadNodes(tree.HostMtView(), index, nodes);
    return predict::Tree::kAllOutputs;
  }
  ReadNodes(tree.HostScView(), index, nodes);
  return model_.tree_info.ConstHostVector().at(index);
}

}  // namespace shardwood::adapter

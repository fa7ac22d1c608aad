#include "host/model_reader.h"

#include <span>

#include "runtime/error.h"
#include "src/gbm/gbtree_model.h"
#include "src/tree/tree_view.h"

namespace shardwood::host {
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
void ReadNodes(View const& tree, std::size_t tree_index, std::vector<SourceNode>* nodes) {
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

void ReadNewTrees(xgboost::gbm::GBTreeModel const& from, predict::Model* to) {
  auto const& outputs = from.tree_info.ConstHostVector();
  std::vector<SourceNode> nodes;
  for (auto index = to->Trees().trees.size(); index < from.trees.size(); ++index) {
    auto const& tree = *from.trees[index];
    if (tree.IsMultiTarget()) {
      ReadNodes(tree.HostMtView(), index, &nodes);
      to->Append(nodes, predict::Tree::kAllOutputs);
    } else {
      ReadNodes(tree.HostScView(), index, &nodes);
      to->Append(nodes, outputs.at(index));
    }
  }
}

predict::TreeRange RangeOf(xgboost::gbm::GBTreeModel const& model, int begin, int end,
                           std::vector<float> const* weights) {
  if (begin < 0 || begin > end || static_cast<std::size_t>(end) > model.trees.size()) {
    Fail("Trees ", begin, " to ", end, " were asked for, but the model has ", model.trees.size(),
         ". Check iteration_range.");
  }
  predict::TreeRange range{static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)};
  if (weights == nullptr) return range;
  if (weights->size() < range.end) {
    Fail("The model is damaged: it has ", weights->size(), " dropout weights for ",
         model.trees.size(), " trees.");
  }
  range.weights.assign(weights->begin() + begin, weights->begin() + end);
  return range;
}

std::vector<float> BaseScores(xgboost::gbm::GBTreeModel const& model) {
  auto const& shape = *model.learner_model_param;
  auto const stored = shape.BaseScore(xgboost::DeviceOrd::CPU()).Values();
  std::vector<float> scores{stored.begin(), stored.end()};
  scores.resize(shape.OutputLength(), stored[0]);
  return scores;
}

}  // namespace shardwood::host

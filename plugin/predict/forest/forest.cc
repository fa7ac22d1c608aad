#include "predict/forest/forest.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "runtime/error.h"
#include "runtime/math.h"

namespace shardwood::predict {
namespace {

/// The order in which the linked format stores the nodes of a tree. Siblings are neighbours, and
/// the pairs of siblings are in depth-first order, so that the end of a deep path lies within a few
/// cache lines.
struct NodeOrder {
  std::vector<std::int32_t> ids{0};     ///< For each position, the node's index in the source.
  std::vector<std::uint32_t> lefts{0};  ///< For each position, that of the node's left child.
  TreeShape shape;
};

/// Visits the nodes that the root reaches, and throws at the first that is damaged. It keeps a
/// stack of its own, because a very deep tree would overflow the call stack.
NodeOrder CheckAndOrder(Forest const& forest, std::span<SourceNode const> source,
                        std::size_t leaf_width) {
  auto const refuse = [&](std::int32_t id, auto const&... fault) {
    Fail("The model is damaged: node ", id, " of tree ", forest.trees.size(), " ", fault..., ".");
  };
  if (source.empty()) refuse(0, "is missing");
  struct Pending {
    std::uint32_t position;
    std::uint32_t depth;
  };
  NodeOrder order;
  std::vector<bool> reached(source.size());
  reached[0] = true;
  for (std::vector<Pending> stack{{0, 0}}; !stack.empty();) {
    auto const [position, depth] = stack.back();
    stack.pop_back();
    auto const id = order.ids[position];
    auto const& node = source[id];
    if (node.left == -1) {
      if (node.values.size() != leaf_width) {
        refuse(id, "is a leaf with ", node.values.size(), " values instead of ", leaf_width);
      }
      order.shape.depth = std::max(order.shape.depth, depth);
      continue;
    }
    if (node.feature >= forest.n_features) {
      refuse(id, "splits on feature ", node.feature, ", but the model has ", forest.n_features,
             " features");
    }
    order.shape.has_categories |= node.categorical;
    auto const left = order.lefts[position] = static_cast<std::uint32_t>(order.ids.size());
    for (auto const child : {node.left, node.right}) {
      if (child < 0 || static_cast<std::size_t>(child) >= source.size()) {
        refuse(id, "has the child index ", child, ", but the tree has ", source.size(), " nodes");
      }
      if (reached[child]) refuse(id, "has the child ", child, ", which is reached twice");
      reached[child] = true;
      order.ids.push_back(child);
      order.lefts.push_back(0);
    }
    stack.push_back({left + 1, depth + 1});
    stack.push_back({left, depth + 1});
  }
  order.shape.n_nodes = static_cast<std::uint32_t>(order.ids.size());
  return order;
}

}  // namespace

void Forest::Append(std::span<SourceNode const> source, std::uint32_t output) {
  bool const has_vectors = output == Tree::kAllOutputs;
  if (!has_vectors && output >= n_outputs) {
    Fail("The model is damaged: tree ", trees.size(), " belongs to output ", output,
         ", but the model has ", n_outputs, " outputs.");
  }
  auto const order = CheckAndOrder(*this, source, has_vectors ? n_outputs : 1);
  auto n_words = categories.size();
  for (auto const id : order.ids) n_words += source[id].categorical + source[id].categories.size();
  // The offset of a category set must fit in `Node::extra` beside the flags.
  constexpr std::size_t kMaxSize = std::size_t{1} << (32 - Node::kFlagBits);
  if (nodes.size() + order.ids.size() > kMaxSize || n_words > kMaxSize) {
    Fail("shard_predictor takes at most ", kMaxSize, " nodes, and as many words of category sets. ",
         "Tree ", trees.size(), " passes that: predict with slices of the model.");
  }

  auto const root = static_cast<std::uint32_t>(nodes.size());
  for (std::size_t position = 0; position < order.ids.size(); ++position) {
    auto const id = order.ids[position];
    auto const& from = source[id];
    covers.push_back(from.cover);
    if (from.left == -1) {
      auto const vector_index = static_cast<std::uint32_t>(leaf_vectors.size() / n_outputs);
      nodes.push_back({has_vectors ? std::bit_cast<float>(vector_index) : from.values[0], 0, 0,
                       static_cast<std::uint32_t>(id)});
      if (has_vectors)
        leaf_vectors.insert(leaf_vectors.end(), from.values.begin(), from.values.end());
      continue;
    }
    std::uint32_t extra = from.missing_left ? 0 : Node::kMissingRight;
    if (from.categorical) {
      extra |= Node::kCategorical | categories.size() << Node::kFlagBits;
      categories.push_back(static_cast<std::uint32_t>(from.categories.size()));
      categories.insert(categories.end(), from.categories.begin(), from.categories.end());
    }
    // A NaN threshold sends every value that is present to the right, because none is less than it.
    // So does minus infinity, and unlike NaN it can be sorted, which the padded format needs.
    auto const threshold =
        IsNan(from.threshold) ? -std::numeric_limits<float>::infinity() : from.threshold;
    nodes.push_back({threshold, from.feature, root + order.lefts[position], extra});
  }
  shapes.push_back(order.shape);
  trees.push_back({root, output});
}

}  // namespace shardwood::predict

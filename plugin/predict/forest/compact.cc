#include "predict/forest/compact.h"

#include <algorithm>
#include <queue>
#include <span>
#include <tuple>

#include "runtime/threads.h"

namespace shardwood::predict {
namespace {

bool Fits(Forest const& forest, std::uint32_t tree) {
  return forest.n_features <= 1U << CompactNode::kFeatureBits &&
         forest.shapes[tree].n_nodes < CompactNode::kNoChild - 1;
}

/// For each node of `tree`, its index in the compact format.
std::vector<std::uint32_t> HotFirst(Forest const& forest, std::uint32_t tree) {
  auto const nodes = forest.NodesOf(tree);
  auto const root = forest.trees[tree].root;
  std::vector<std::uint32_t> indices(nodes.size());
  indices[0] = kCompactRoot;
  auto next = kCompactRoot + 1;
  auto const place_pair = [&](std::uint32_t left) {
    indices[left] = next++;
    indices[left + 1] = next++;
  };
  // The splits whose children have no place yet, as (cover, negated index, position). Among equal
  // covers the earliest comes first, so a model without covers is laid out level by level.
  std::priority_queue<std::tuple<float, std::int64_t, std::uint32_t>> waiting;
  auto const offer = [&](std::uint32_t position) {
    if (nodes[position].IsLeaf()) return;
    auto const cover = forest.covers[root + position];
    waiting.emplace(IsNan(cover) ? 0 : cover, -std::int64_t{indices[position]}, position);
  };
  for (offer(0); !waiting.empty() && next < kHotNodes;) {
    auto const left = nodes[std::get<2>(waiting.top())].left - root;
    waiting.pop();
    place_pair(left);
    offer(left);
    offer(left + 1);
  }
  for (std::uint32_t left = 1; left < nodes.size(); left += 2) {
    if (indices[left] == 0) place_pair(left);
  }
  return indices;
}

void Compact(Forest const& forest, std::uint32_t tree, CompactNode* out) {
  auto const nodes = forest.NodesOf(tree);
  auto const indices = HotFirst(forest, tree);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto const& node = nodes[i];
    if (node.IsLeaf()) {
      out[indices[i]] = {node.value, CompactNode::kLeafFields};
      continue;
    }
    auto const left = indices[node.left - forest.trees[tree].root];
    out[indices[i]] = {
        node.IsCategorical() ? std::bit_cast<float>(node.extra >> Node::kFlagBits) : node.value,
        left << CompactNode::kLeftShift | node.feature << Node::kFlagBits |
            (node.extra & (Node::kMissingRight | Node::kCategorical))};
  }
}

}  // namespace

bool CompactForest::Holds(Forest const& forest, TreeRange const& range) {
  for (auto tree = range.begin; tree < range.end; ++tree) {
    if (!Fits(forest, tree)) return false;
  }
  return true;
}

void CompactForest::Extend(Forest const& forest) {
  auto const n_old = static_cast<std::uint32_t>(trees_.values.size());
  if (n_old == forest.trees.size()) return;
  auto n_nodes = n_old == 0 ? 0 : trees_.values.back().first + trees_.values.back().size;
  std::vector<CompactTree> added;
  for (auto tree = n_old; tree < forest.trees.size(); ++tree) {
    added.push_back({n_nodes, Fits(forest, tree) ? kCompactRoot + forest.shapes[tree].n_nodes : 0});
    n_nodes += added.back().size;
  }
  nodes_.values.resize(n_nodes);
  ParallelFor(added.size(), 4, [&](std::size_t i) {
    if (added[i].size == 0) return;
    Compact(forest, n_old + static_cast<std::uint32_t>(i), &nodes_.values[added[i].first]);
  });
  // The trees count only from here on, so running out of memory above leaves none half made.
  trees_.values.insert(trees_.values.end(), added.begin(), added.end());
}

bool AddCompact(Stream& stream, LinkedView const& trees, CompactView const& compact,
                RawView const& rows, float* margins) {
  if (!IsDenseWithAllFeatures(rows, trees.forest)) return false;
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::AddCompact(stream, trees, compact, rows, margins);
#endif
  stream.BeginCpuLaunch();
  return cpu::AddCompact(trees, compact, rows, margins);
}

}  // namespace shardwood::predict

#include "predict/forest/padded.h"

#include <algorithm>
#include <map>
#include <span>

#include "predict/forest/padded_cpu.h"
#include "runtime/threads.h"

namespace shardwood::predict {
namespace {

/// What one used feature takes in a tile.
constexpr std::uint32_t kFeatureBytes = kTileRows * sizeof(std::uint32_t);
/// A split has 16 bits for a byte offset into a tile.
constexpr std::size_t kMaxFeatures = (1 << 16) / kFeatureBytes;
constexpr std::uint32_t kMaxDepth = 10;
/// Above this many words for each real node, the trees would be mostly padding.
constexpr std::size_t kMaxWordsPerNode = 32;
/// The split that pads a tree. It passes every row on to its left child.
constexpr std::uint32_t kAlwaysLeft = kTopBin << 16;
/// The value of every leaf that is only padding. It is -0 because adding that changes no margin,
/// whereas adding +0 would turn a margin of -0 into +0.
constexpr auto kZeroLeaf = std::bit_cast<std::uint32_t>(-0.0F);

}  // namespace

std::unique_ptr<PaddedForest> PaddedForest::Make(Forest const& forest, TreeRange const& range) {
  auto padded = std::make_unique<PaddedForest>();
  padded->n_outputs_ = forest.n_outputs;
  std::size_t n_nodes = 0;
  std::vector<std::vector<std::uint32_t>> by_output(forest.n_outputs);
  for (auto tree = range.begin; tree < range.end; ++tree) {
    auto const& shape = forest.shapes[tree];
    auto const output = forest.trees[tree].output;
    if (shape.has_categories || shape.depth > kMaxDepth || output == Tree::kAllOutputs) return {};
    padded->depth_ = std::max(padded->depth_, shape.depth);
    n_nodes += shape.n_nodes;
    by_output[output].push_back(tree);
  }
  // Sort the trees by output, and fill each output's last bundle with dummy trees. No margin
  // changes, because the trees of each output keep their order.
  constexpr auto kNoTree = UINT32_MAX;
  std::vector<std::uint32_t> order;
  for (std::uint32_t output = 0; output < forest.n_outputs; ++output) {
    order.insert(order.end(), by_output[output].begin(), by_output[output].end());
    order.resize(RoundUp(order.size(), kBundleTrees), kNoTree);
    padded->bundle_outputs_.values.resize(order.size() / kBundleTrees, output);
  }
  auto const tree_words = std::size_t{2} << padded->depth_;
  if (padded->depth_ == 0 || order.size() * tree_words > kMaxWordsPerNode * n_nodes ||
      !padded->CollectThresholds(forest, range)) {
    return {};
  }
  // Finding a value's bin takes as long as a few steps down a tree, so the format pays off only if
  // a row takes several steps for each used feature.
  if (std::size_t{range.Size()} * padded->depth_ < 4 * padded->features_.values.size()) return {};

  padded->words_.values.resize(order.size() * tree_words);
  padded->cpu_words_.resize(order.size() * tree_words);
  ParallelFor(order.size(), 16, [&](std::size_t i) {
    auto* const words = &padded->words_.values[i * tree_words];
    std::fill_n(words, tree_words / 2, kAlwaysLeft);
    std::fill_n(words + tree_words / 2, tree_words / 2, kZeroLeaf);
    if (order[i] != kNoTree) padded->Pad(forest, order[i], range.Weight(order[i]), words);
    auto* const cpu_words = &padded->cpu_words_[i * tree_words];
    std::transform(words, words + tree_words / 2, cpu_words, cpu::ForCpuTile);
    std::copy_n(words + tree_words / 2, tree_words / 2, cpu_words + tree_words / 2);
  });
  return padded;
}

bool PaddedForest::CollectThresholds(Forest const& forest, TreeRange const& range) {
  std::map<std::uint32_t, std::vector<float>> by_feature;
  for (auto tree = range.begin; tree < range.end; ++tree) {
    for (auto const& node : forest.NodesOf(tree)) {
      if (!node.IsLeaf()) by_feature[node.feature].push_back(node.value);
    }
    if (by_feature.size() > kMaxFeatures) return false;
  }
  auto& all = thresholds_.values;
  for (auto& [feature, sorted] : by_feature) {
    std::ranges::sort(sorted);
    sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
    if (sorted.size() > kTopBin) return false;
    features_.values.push_back({feature, static_cast<std::uint32_t>(all.size()),
                                static_cast<std::uint32_t>(sorted.size())});
    all.insert(all.end(), sorted.begin(), sorted.end());
  }
  return true;
}

void PaddedForest::Pad(Forest const& forest, std::uint32_t tree, float weight,
                       std::uint32_t* words) const {
  auto const nodes = forest.NodesOf(tree);
  auto const root = forest.trees[tree].root;
  auto const& features = features_.values;
  // Each node's index in the padded tree. A parent comes before its children, and sets theirs.
  std::vector<std::uint32_t> indices(nodes.size(), 1);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto const& node = nodes[i];
    auto const index = indices[i];
    if (node.IsLeaf()) {
      // The padding below a shallow leaf sends every row left, so the value belongs in the leftmost
      // descendant on the last level.
      auto const level = std::bit_width(index) - 1;
      words[index << (depth_ - level)] = std::bit_cast<std::uint32_t>(weight * node.value);
      continue;
    }
    auto const used = std::ranges::lower_bound(features, node.feature, {}, &UsedFeature::feature);
    auto const sorted =
        std::span{thresholds_.values}.subspan(used->first_threshold, used->n_thresholds);
    // A split that sends missing values right reads the high half of the word, 2 bytes on.
    auto const byte_offset = (used - features.begin()) * kFeatureBytes +
                             (node.extra & Node::kMissingRight) * sizeof(std::uint16_t);
    words[index] =
        (std::ranges::lower_bound(sorted, node.value) - sorted.begin()) << 16 | byte_offset;
    indices[node.left - root] = 2 * index;
    indices[node.left - root + 1] = 2 * index + 1;
  }
}

PaddedView PaddedForest::On(Stream& stream) const {
  return {stream.IsGpu() ? words_.On(stream) : cpu_words_.data(),
          bundle_outputs_.On(stream),
          features_.On(stream),
          thresholds_.On(stream),
          static_cast<std::uint32_t>(bundle_outputs_.values.size()),
          static_cast<std::uint32_t>(features_.values.size()),
          n_outputs_,
          depth_};
}

bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::AddPadded(stream, trees, rows, margins);
#endif
  stream.BeginCpuLaunch();
  cpu::AddPadded(trees, rows, margins, cpu::WidestVectors());
  return true;
}

}  // namespace shardwood::predict

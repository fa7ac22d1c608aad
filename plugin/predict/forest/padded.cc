#include "predict/forest/padded.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "predict/forest/padded_cpu.h"
#include "runtime/threads.h"

namespace shardwood::predict {
namespace {

/// What one used feature takes in a tile.
constexpr std::uint32_t kFeatureBytes = kTileRows * sizeof(std::uint32_t);
/// A split has 16 bits for a byte offset into a tile.
constexpr std::size_t kMaxFeatures = (1 << 16) / kFeatureBytes;
/// Above this many words for each real node, the trees would be mostly padding.
constexpr std::size_t kMaxWordsPerNode = 32;
/// The split that pads a tree. It passes every row on to its left child.
constexpr std::uint32_t kAlwaysLeft = kTopBin << 16;
/// The value of every leaf that is only padding. It is -0 because adding that changes no margin,
/// whereas adding +0 would turn a margin of -0 into +0.
constexpr auto kZeroLeaf = std::bit_cast<std::uint32_t>(-0.0F);
/// The empty set of every numeric split comes first in `sets`. It has a bit for any bin.
constexpr std::size_t kEmptySetWords = (kTopBin + 1) / 32;
/// A feature's sets are all as long as its longest. They may grow by this factor in all.
constexpr std::size_t kMaxSetGrowth = 8;

/// The words of a categorical split's set in the linked format.
std::span<std::uint32_t const> SetOf(Forest const& forest, Node const& split) {
  auto const* const length = &forest.categories[split.extra >> Node::kFlagBits];
  return {length + 1, *length};
}

std::size_t SetWords(UsedFeature const& used) { return (kFirstCategoryBin + used.n_codes) / 32; }

}  // namespace

std::unique_ptr<PaddedForest> PaddedForest::Make(Forest const& forest, TreeRange const& range) {
  if (range.Size() == 0) return {};
  auto padded = std::make_unique<PaddedForest>();
  padded->n_outputs_ = forest.n_outputs;
  bool const has_vectors = forest.trees[range.begin].output == Tree::kAllOutputs;
  std::size_t n_nodes = 0;
  std::vector<std::vector<std::uint32_t>> by_output(forest.n_outputs);
  for (auto tree = range.begin; tree < range.end; ++tree) {
    auto const& shape = forest.shapes[tree];
    auto const output = forest.trees[tree].output;
    if (shape.depth > kMaxPaddedDepth || (output == Tree::kAllOutputs) != has_vectors) return {};
    padded->depth_ = std::max(padded->depth_, shape.depth);
    n_nodes += shape.n_nodes;
    by_output[has_vectors ? 0 : output].push_back(tree);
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
  auto const n_leaves = std::size_t{1} << padded->depth_;
  if (padded->depth_ == 0 || order.size() * 2 * n_leaves > kMaxWordsPerNode * n_nodes ||
      !padded->CollectFeatures(forest, range)) {
    return {};
  }
  // Finding a value's bin takes as long as a few steps down a tree, so the format pays off only if
  // a row takes several steps for each used feature.
  if (std::size_t{range.Size()} * padded->depth_ < 4 * padded->features_.values.size()) return {};
  auto const offsets = padded->ReserveSetsAndVectors(forest, range);
  if (offsets.empty()) return {};

  auto const tree_words = (padded->sets_.values.empty() ? 2 : 3) * n_leaves;
  // As an offset, 0 stands for the empty set and for the vector of -0.
  padded->words_.values.resize(order.size() * tree_words, 0);
  padded->cpu_words_.resize(order.size() * tree_words);
  ParallelFor(order.size(), 16, [&](std::size_t i) {
    auto* const words = &padded->words_.values[i * tree_words];
    std::fill_n(words, n_leaves, kAlwaysLeft);
    if (!has_vectors) std::fill_n(words + n_leaves, n_leaves, kZeroLeaf);
    if (auto const tree = order[i]; tree != kNoTree) {
      padded->Pad(forest, tree, range.Weight(tree), offsets[tree - range.begin], words);
    }
    auto* const cpu_words = &padded->cpu_words_[i * tree_words];
    std::transform(words, words + n_leaves, cpu_words, cpu::ForCpuTile);
    std::copy(words + n_leaves, words + tree_words, cpu_words + n_leaves);
  });
  auto& words = padded->words_.values;  // See `PaddedView::words` for these copies.
  for (std::size_t i = 0; i < words.size(); i += 2 * tree_words)
    words[i] = words[i + tree_words + 1];
  return padded;
}

bool PaddedForest::CollectFeatures(Forest const& forest, TreeRange const& range) {
  struct Found {
    std::vector<float> thresholds;
    std::size_t n_codes = 0;
  };
  std::map<std::pair<std::uint32_t, bool>, Found> by_feature;  // Numeric before categorical.
  for (auto tree = range.begin; tree < range.end; ++tree) {
    for (auto const& node : forest.NodesOf(tree)) {
      if (node.IsLeaf()) continue;
      auto& found = by_feature[{node.feature, node.IsCategorical()}];
      if (node.IsCategorical()) {
        found.n_codes = std::max(found.n_codes, 32 * SetOf(forest, node).size());
      } else {
        found.thresholds.push_back(node.value);
      }
    }
    if (by_feature.size() > kMaxFeatures) return false;
  }
  auto& all = thresholds_.values;
  for (auto& [key, found] : by_feature) {
    auto& sorted = found.thresholds;
    std::ranges::sort(sorted);
    sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
    if (sorted.size() > kTopBin || kFirstCategoryBin + found.n_codes > kTopBin + 1) return false;
    features_.values.push_back({key.first, static_cast<std::uint32_t>(all.size()),
                                static_cast<std::uint32_t>(sorted.size()),
                                static_cast<std::uint32_t>(found.n_codes)});
    all.insert(all.end(), sorted.begin(), sorted.end());
  }
  return true;
}

UsedFeature const& PaddedForest::FeatureOf(Node const& split) const {
  return *std::ranges::lower_bound(
      features_.values, std::pair{split.feature, split.IsCategorical()}, {},
      [](UsedFeature const& used) { return std::pair{used.feature, used.IsCategorical()}; });
}

std::vector<PaddedForest::Offsets> PaddedForest::ReserveSetsAndVectors(Forest const& forest,
                                                                       TreeRange const& range) {
  std::vector<Offsets> offsets;
  Offsets next{kEmptySetWords, n_outputs_};
  std::size_t linked_words = kEmptySetWords;
  for (auto tree = range.begin; tree < range.end; ++tree) {
    offsets.push_back(next);
    for (auto const& node : forest.NodesOf(tree)) {
      linked_words += sizeof(Node) / sizeof(std::uint32_t);
      if (node.IsLeaf() && forest.trees[tree].output == Tree::kAllOutputs) {
        next.leaf_vector += n_outputs_;
      } else if (node.IsCategorical()) {
        next.set += SetWords(FeatureOf(node));
        linked_words += SetOf(forest, node).size();
      }
    }
  }
  if (next.set > kMaxSetGrowth * linked_words ||
      std::max(next.set, next.leaf_vector) > UINT32_MAX) {
    return {};
  }
  if (next.set > kEmptySetWords) sets_.values.resize(next.set, 0);
  if (next.leaf_vector > n_outputs_) leaf_vectors_.values.resize(next.leaf_vector, -0.0F);
  return offsets;
}

void PaddedForest::Pad(Forest const& forest, std::uint32_t tree, float weight, Offsets next,
                       std::uint32_t* words) {
  auto const nodes = forest.NodesOf(tree);
  auto const root = forest.trees[tree].root;
  auto const leaf_word = [&](Node const& leaf) {
    if (leaf_vectors_.values.empty()) return std::bit_cast<std::uint32_t>(weight * leaf.value);
    auto const* const values =
        &forest.leaf_vectors[std::size_t{std::bit_cast<std::uint32_t>(leaf.value)} * n_outputs_];
    std::transform(values, values + n_outputs_, &leaf_vectors_.values[next.leaf_vector],
                   [weight](float value) { return weight * value; });
    return static_cast<std::uint32_t>(
        std::exchange(next.leaf_vector, next.leaf_vector + n_outputs_));
  };
  // Each node's index in the padded tree. A parent comes before its children, and sets theirs.
  std::vector<std::uint32_t> indices(nodes.size(), 1);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto const& node = nodes[i];
    auto const index = indices[i];
    if (node.IsLeaf()) {
      // The padding below a shallow leaf sends every row left, so the value belongs in the leftmost
      // descendant on the last level.
      auto const level = std::bit_width(index) - 1;
      words[index << (depth_ - level)] = leaf_word(node);
      continue;
    }
    indices[node.left - root] = 2 * index;
    indices[node.left - root + 1] = 2 * index + 1;
    auto const& used = FeatureOf(node);
    auto const byte_offset = (&used - features_.values.data()) * kFeatureBytes;
    auto const missing_right = node.extra & Node::kMissingRight;
    if (node.IsCategorical()) {
      words[index] = kAlwaysLeft | byte_offset;
      words[(2U << depth_) + index] = next.set;
      auto* const set = &sets_.values[next.set];
      set[0] = missing_right << (31 - kMissingCategoryBin);
      std::ranges::copy(SetOf(forest, node), set + kFirstCategoryBin / 32);
      next.set += SetWords(used);
      continue;
    }
    auto const sorted =
        std::span{thresholds_.values}.subspan(used.first_threshold, used.n_thresholds);
    // A split that sends missing values right reads the high half of the word, 2 bytes on.
    words[index] = (std::ranges::lower_bound(sorted, node.value) - sorted.begin()) << 16 |
                   (byte_offset + missing_right * sizeof(std::uint16_t));
  }
}

PaddedView PaddedForest::On(Stream& stream) const {
  return {stream.IsGpu() ? words_.On(stream) : cpu_words_.data(),
          bundle_outputs_.On(stream),
          features_.On(stream),
          thresholds_.On(stream),
          sets_.values.empty() ? nullptr : sets_.On(stream),
          leaf_vectors_.values.empty() ? nullptr : leaf_vectors_.On(stream),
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

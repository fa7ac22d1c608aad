#include "predict/forest/padded.h"

#include <algorithm>
#include <map>
#include <span>

#include "runtime/threads.h"

namespace shardwood::predict {
namespace {

constexpr std::uint32_t kSlotBytes = kTileRows * sizeof(std::uint32_t);
constexpr std::size_t kMostSlots = (1 << 16) / kSlotBytes;
constexpr std::uint32_t kMostDepth = 10;
constexpr std::size_t kMostWordsPerNode = 32;
constexpr std::uint32_t kAlwaysLeft = kTopRank << 16;
/// Fills up an output's last group. Only this zero leaves the sign of every margin alone.
constexpr auto kNothing = std::bit_cast<std::uint32_t>(-0.0F);

/// A CPU needs this many walks under way to hide the time that a step takes.
constexpr std::size_t kCpuWays = 8;

/// Adds one tree to `kCpuWays` neighbouring rows of a tile.
[[gnu::noinline]] void AddToNeighbours(std::uint32_t const* tree, std::uint32_t depth,
                                       std::uint32_t const* ranks, float* margins,
                                       std::size_t stride) {
  std::uint32_t places[kCpuWays];
  for (auto& place : places) place = 1;
  for (; depth > 0; --depth) {
    for (std::size_t i = 0; i < kCpuWays; ++i) {
      places[i] = PaddedView::Child(tree, places[i], ranks + i);
      asm("" : "+r"(places[i]));  // Moving the places in and out of vectors takes twice as long.
    }
  }
  for (std::size_t i = 0; i < kCpuWays; ++i) {
    margins[i * stride] += std::bit_cast<float>(tree[places[i]]);
  }
}

void AddOnCpu(PaddedView const trees, RawView const rows, std::size_t begin, std::size_t end,
              float* margins) {
  std::vector<std::uint32_t> tiles(RoundUp(end - begin, kTileRows) * trees.n_slots);
  auto const ranks_of = [&](std::size_t i) {
    return &tiles[i / kTileRows * kTileRows * trees.n_slots + i % kTileRows];
  };
  for (std::uint32_t index = 0; index < trees.n_slots; ++index) {
    auto const slot = trees.slots[index];
    for (auto first = begin; first < end; first += kCpuWays) {
      float values[kCpuWays];
      for (std::size_t i = 0; i < kCpuWays; ++i)
        values[i] = rows.At(std::min(first + i, end - 1), slot.feature);
      trees.Rank<kCpuWays>(slot, values, ranks_of(first - begin) + index * kTileRows);
    }
  }
  for (std::size_t group = 0; group < trees.n_groups; ++group) {
    auto const* words = trees.words + group * trees.GroupWords();
    auto* margin = margins + begin * trees.n_outputs + trees.group_outputs[group];
    std::size_t i = 0;
    for (; i + kCpuWays <= end - begin; i += kCpuWays, margin += kCpuWays * trees.n_outputs) {
      for (std::uint32_t tree = 0; tree < kGroupTrees; ++tree) {
        AddToNeighbours(words + tree * trees.TreeWords(), trees.depth, ranks_of(i), margin,
                        trees.n_outputs);
      }
    }
    for (; i < end - begin; ++i, margin += trees.n_outputs) {
      *margin = trees.AddGroup(words, ranks_of(i), *margin);
    }
  }
}

}  // namespace

std::unique_ptr<PaddedForest> PaddedForest::Make(Forest const& forest, TreeRange const& range) {
  auto padded = std::make_unique<PaddedForest>();
  padded->n_outputs_ = forest.n_outputs;
  std::size_t n_nodes = 0;
  std::vector<std::vector<std::uint32_t>> by_output(forest.n_outputs);
  for (auto tree = range.begin; tree < range.end; ++tree) {
    auto const& shape = forest.shapes[tree];
    auto const output = forest.trees[tree].output;
    if (shape.has_categories || shape.depth > kMostDepth || output == Tree::kAllOutputs) return {};
    padded->depth_ = std::max(padded->depth_, shape.depth);
    n_nodes += shape.n_nodes;
    by_output[output].push_back(tree);
  }
  // Outputs do not mix, so each one's trees may follow each other.
  constexpr auto kNoTree = UINT32_MAX;
  std::vector<std::uint32_t> order;
  for (std::uint32_t output = 0; output < forest.n_outputs; ++output) {
    order.insert(order.end(), by_output[output].begin(), by_output[output].end());
    order.resize(RoundUp(order.size(), kGroupTrees), kNoTree);
    padded->group_outputs_.values.resize(order.size() / kGroupTrees, output);
  }
  auto const tree_words = std::size_t{2} << padded->depth_;
  if (padded->depth_ == 0 || order.size() * tree_words > kMostWordsPerNode * n_nodes ||
      !padded->CollectThresholds(forest, range)) {
    return {};
  }
  // Ranking a value takes as long as a few steps down a tree.
  if (std::size_t{range.Size()} * padded->depth_ < 4 * padded->slots_.values.size()) return {};

  padded->words_.values.resize(order.size() * tree_words);
  ParallelFor(order.size(), 16, [&](std::size_t i) {
    auto* const words = &padded->words_.values[i * tree_words];
    std::fill_n(words, tree_words / 2, kAlwaysLeft);
    std::fill_n(words + tree_words / 2, tree_words / 2, kNothing);
    if (order[i] != kNoTree) padded->Pad(forest, order[i], range.Weight(order[i]), words);
  });
  return padded;
}

bool PaddedForest::CollectThresholds(Forest const& forest, TreeRange const& range) {
  std::map<std::uint32_t, std::vector<float>> by_feature;
  for (auto tree = range.begin; tree < range.end; ++tree) {
    for (auto const& node : forest.NodesOf(tree)) {
      if (!node.IsLeaf()) by_feature[node.feature].push_back(node.value);
    }
    if (by_feature.size() > kMostSlots) return false;
  }
  auto& all = thresholds_.values;
  for (auto& [feature, own] : by_feature) {
    std::ranges::sort(own);
    own.erase(std::unique(own.begin(), own.end()), own.end());
    if (own.size() > kTopRank) return false;
    slots_.values.push_back(
        {feature, static_cast<std::uint32_t>(all.size()), static_cast<std::uint32_t>(own.size())});
    all.insert(all.end(), own.begin(), own.end());
  }
  return true;
}

void PaddedForest::Pad(Forest const& forest, std::uint32_t tree, float weight,
                       std::uint32_t* words) const {
  auto const nodes = forest.NodesOf(tree);
  auto const root = forest.trees[tree].root;
  auto const& slots = slots_.values;
  std::vector<std::uint32_t> places(nodes.size(), 1);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto const& node = nodes[i];
    auto const place = places[i];
    if (node.IsLeaf()) {
      auto const level = std::bit_width(place) - 1;
      words[place << (depth_ - level)] = std::bit_cast<std::uint32_t>(weight * node.value);
      continue;
    }
    auto const slot = std::ranges::lower_bound(slots, node.feature, {}, &Slot::feature);
    auto const own =
        std::span{thresholds_.values}.subspan(slot->first_threshold, slot->n_thresholds);
    auto const byte = (slot - slots.begin()) * kSlotBytes +
                      (node.extra & Node::kMissingRight) * sizeof(std::uint16_t);
    words[place] = (std::ranges::lower_bound(own, node.value) - own.begin()) << 16 | byte;
    places[node.left - root] = 2 * place;
    places[node.left - root + 1] = 2 * place + 1;
  }
}

PaddedView PaddedForest::On(Stream& stream) const {
  return {words_.On(stream),
          group_outputs_.On(stream),
          slots_.On(stream),
          thresholds_.On(stream),
          static_cast<std::uint32_t>(group_outputs_.values.size()),
          static_cast<std::uint32_t>(slots_.values.size()),
          n_outputs_,
          depth_};
}

bool AddPadded(Stream& stream, PaddedView const& trees, RawView const& rows, float* margins) {
#if SHARDWOOD_CUDA
  if (stream.IsGpu()) return gpu::AddPadded(stream, trees, rows, margins);
#endif
  stream.BeginCpuLaunch();
  ParallelRanges(rows.n_rows, 4 * kTileRows, [&](std::size_t begin, std::size_t end) {
    AddOnCpu(trees, rows, begin, end, margins);
  });
  return true;
}

}  // namespace shardwood::predict

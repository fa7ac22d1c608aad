// Column sampling: `SampleColumns`. There are three nested draws, for the tree, the level and the
// node. Each gives every remaining feature a random key, and keeps those with the smallest. Every
// node repeats all three, which gives the nodes of a tree or a level the same result.
#include <bit>

#include "tree/grow/for_each_tree.h"
#include "tree/grow/steps.h"

namespace shardwood {
namespace {

struct DrawColumns {
  TreeView tree;
  SplitBatch batch;

  /// The high half is random. With feature weights it is an exponential number divided by the
  /// weight, so keeping the smallest samples in proportion to the weights. The low half is the
  /// feature, which makes all keys differ.
  [[nodiscard]] SHARDWOOD_HD std::uint64_t KeyOf(RandomKey draw, std::uint32_t feature) const {
    auto const random = draw.With(feature);
    std::uint64_t priority = random.Bits() >> 33;
    if (tree.feature_weights != nullptr) {
      auto const weight = std::max(tree.feature_weights[feature], 1e-6F);
      priority = std::bit_cast<std::uint32_t>(static_cast<float>(-Log(random.Uniform()) / weight));
    }
    return priority << 32 | feature;
  }

  /// Makes one draw among the `n_left` features that remain, and returns how many it keeps. The
  /// others get the key `left_out`.
  template <typename Team>
  SHARDWOOD_HD std::uint32_t Keep(Team team, std::uint64_t* keys, std::uint32_t n_left, float rate,
                                  RandomKey draw, std::uint64_t left_out = kColumnLeftOut) const {
    auto const wanted = std::max(1U, static_cast<std::uint32_t>(rate * static_cast<float>(n_left)));
    if (rate == 1 || wanted >= n_left) return n_left;
    auto const for_own = [&](auto const& visit) {
      for (auto i = team.Lane(); i < tree.n_features; i += team.kSize) visit(i);
    };
    for_own(
        [&](std::uint32_t i) { keys[i] = keys[i] >= kColumnLeftOut ? keys[i] : KeyOf(draw, i); });
    // Finds, bit by bit, a limit with exactly `wanted` keys below it.
    std::uint64_t limit = 0;
    for (auto bit = std::uint64_t{1} << 62; bit != 0; bit /= 2) {
      std::uint32_t below = 0;
      for_own([&](std::uint32_t i) { below += keys[i] < (limit | bit) ? 1 : 0; });
      below = team.Reduce(below, Plus{});
      if (below <= wanted) limit |= bit;
      if (below == wanted) break;
    }
    for_own([&](std::uint32_t i) {
      keys[i] = keys[i] < limit ? keys[i] : std::max(keys[i], left_out);
    });
    return wanted;
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t index) const {
    auto const& node = tree.nodes[batch.FirstNode() + static_cast<std::uint32_t>(index)];
    if (node.role < NodeRole::kBuilt) return;
    auto* const keys = tree.column_keys + index * tree.n_features;
    for (auto i = team.Lane(); i < tree.n_features; i += team.kSize) keys[i] = 0;
    auto const& params = tree.params;
    auto const key = tree.trees.Key();
    auto n = Keep(team, keys, tree.n_features, params.colsample_bytree,
                  key.For(Purpose::kTreeColumns), kColumnLeftOutOfTree);
    n = Keep(team, keys, n, params.colsample_bylevel,
             key.For(Purpose::kLevelColumns).With(node.depth));
    // `node.key.With(0)` and `With(1)` are the children's keys, so the draw needs a key of its own.
    Keep(team, keys, n, params.colsample_bynode, node.key.For(Purpose::kNodeColumns));
  }
};

}  // namespace

void SampleColumns(Stream& stream, TreeView const& tree, SplitBatch batch) {
  if (tree.column_keys == nullptr) return;
  ForEachTeamInEachTree(stream, batch.Nodes(), DrawColumns{tree, batch},
                        DivRoundUp(1024U, tree.n_features));
}

}  // namespace shardwood

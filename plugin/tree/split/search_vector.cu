// Two halves: the first sums each target's bins on its own. In the second, a thread tries a split
// and adds up its gains target by target, since their order decides the last bit.
#include "tree/grow/for_each_tree.h"
#include "tree/split/prefix_sums.h"
#include "tree/split/scan.h"
#include "tree/split/search_vector.h"

namespace shardwood {
namespace {

/// An item is one feature and one target of the two nodes that one split made.
struct SumTarget {
  TreeView tree;
  SplitBatch batch;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const feature_id =
        tree.first_searched + static_cast<std::uint32_t>(item % tree.n_searched);
    auto const histogram = static_cast<std::uint32_t>(item / tree.n_searched);
    SumSiblings(team, tree, batch, batch.FirstNode() + histogram / tree.nodes.n_targets * 2,
                feature_id, tree.features[feature_id], histogram % tree.nodes.n_targets);
  }
};

/// An item is one part of the splits of one feature at one node.
struct SearchPart {
  TreeView tree;
  SplitBatch batch;

  [[nodiscard]] SHARDWOOD_HD float VectorGain(std::uint32_t node, FeatureScan const& scan,
                                              int monotone, bool has_missing,
                                              std::uint32_t scan_index) const {
    auto const& params = tree.params;
    auto const n_targets = tree.nodes.n_targets;
    double gain = 0;
    double left_hess = 0;
    double right_hess = 0;
#pragma unroll 2
    for (std::uint32_t target = 0; target < n_targets; ++target) {
      auto const& parent = tree.nodes.Targets(node)[target];
      auto const left_units =
          scan.Left(scan_index, target, has_missing ? scan.Missing(target) : GradientSum{0, 0});
      auto const left = tree.scales[target].FromUnits(left_units);
      auto const right = tree.scales[target].FromUnits(parent.sum - left_units);
      left_hess += left.hess;
      right_hess += right.hess;
      double left_score = 0;
      double right_score = 0;
      if (tree.has_monotone) {
        auto const weights = WeightsOfChildren(params, left, right, parent.bounds, monotone);
        left_score = Score(params, left, weights.left);
        right_score = Score(params, right, weights.right);
      } else {
        left_score = BestScore(params, left);
        right_score = BestScore(params, right);
      }
      // The order of these additions is XGBoost's, and decides the last bit.
      gain = params.rules.double_scores ? gain + (left_score + right_score)
                                        : gain + left_score + right_score;
    }
    bool const legal =
        IsLegalChild(params, left_hess / n_targets) && IsLegalChild(params, right_hess / n_targets);
    return legal ? static_cast<float>(gain - tree.nodes[node].score) : kNoGain;
  }

  [[nodiscard]] SHARDWOOD_HD bool AreAlike(FeatureScan const& scan, std::uint32_t boundary,
                                           std::uint32_t other) const {
    for (std::uint32_t target = 0; target < tree.nodes.n_targets; ++target) {
      if (scan.First(boundary, target) != scan.First(other, target)) return false;
    }
    return true;
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const part = static_cast<std::uint32_t>(item % kVectorSearchParts);
    auto const whole = item / kVectorSearchParts;
    auto const feature_id =
        tree.first_searched + static_cast<std::uint32_t>(whole % tree.n_searched);
    auto const index = static_cast<std::uint32_t>(whole / tree.n_searched);
    auto const node = batch.FirstNode() + index;
    if (tree.nodes[node].role < NodeRole::kBuilt || !IsAllowed(tree, batch, node, feature_id))
      return;

    auto const feature = tree.features[feature_id];
    FeatureScan const scan{tree, node, index, feature};
    bool has_missing = false;
    for (auto target = team.Lane(); target < tree.nodes.n_targets; target += team.kSize) {
      has_missing = has_missing || scan.Missing(target) != GradientSum{0, 0};
    }
    has_missing = team.Any(has_missing);
    ScanIndices const indices{tree.params, feature, has_missing};
    auto const size = RoundUp(DivRoundUp(indices.count, kVectorSearchParts), team.kSize);
    auto const end = std::min(indices.count, (part + 1) * size);
    auto best = SplitCandidate::None();
    for (auto i = part * size + team.Lane(); i < end; i += team.kSize) {
      // A split after an empty bin has the gain of the one before, which wins the tie. A warp would
      // gain nothing by skipping it.
      if (Team::kSize == 1 && feature.kind == FeatureKind::kNumeric && i % feature.n_bins > 0 &&
          AreAlike(scan, scan.Boundary(i), scan.Boundary(i - 1))) {
        continue;
      }
      best = BetterIfLegal(best, {VectorGain(node, scan, feature.monotone, has_missing, indices[i]),
                                  feature_id, indices[i]});
    }
    best = team.Reduce(best, BetterCandidate{});
    if (team.Lane() != 0) return;
    // If another part wins the node, this one's candidate is read too.
    tree.Candidates(index, feature_id)[part] = SplitCandidate::None();
    SubmitCandidate(tree, batch, node, best, part);
  }
};

/// The CPU does both halves for one feature of two sibling nodes before it takes the next, so that
/// the second finds the sums in the cache.
void SearchOnCpu(Stream const& cpu, TreeView const& tree, SplitBatch batch) {
  std::size_t const n_features = tree.n_searched;
  SumTarget const sum{tree, batch};
  SearchPart const search{tree, batch};
  auto const both_halves = [&](SoloTeam team, std::size_t item) {
    auto const feature = item % n_features;
    auto const split = item / n_features;
    for (std::size_t target = 0; target < tree.nodes.n_targets; ++target) {
      sum(team, (split * tree.nodes.n_targets + target) * n_features + feature);
    }
    for (auto const node : {2 * split, 2 * split + 1}) {
      for (std::size_t part = 0; part < kVectorSearchParts; ++part) {
        search(team, (node * n_features + feature) * kVectorSearchParts + part);
      }
    }
  };
  ForEachTeamOnCpu(cpu, n_features * batch.count, both_halves, 1);
}

}  // namespace

void SearchVectorLeaves(Stream& stream, TreeView const& tree, SplitBatch batch) {
  if (!stream.IsGpu()) {
    for (std::uint32_t i = 0; i < tree.trees.count; ++i) SearchOnCpu(stream, tree.OfTree(i), batch);
    return;
  }
  std::size_t const n_features = tree.n_searched;
  ForEachTeamInEachTree(stream, n_features * batch.count * tree.nodes.n_targets,
                        SumTarget{tree, batch});
  ForEachTeamInEachTree(stream, n_features * batch.Nodes() * kVectorSearchParts,
                        SearchPart{tree, batch});
}

}  // namespace shardwood

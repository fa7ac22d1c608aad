#include "runtime/team.h"
#include "tree/split/evaluator.h"
#include "tree/histogram/occupancy.h"
#include "tree/split/scan.h"
#include "tree/grow/steps.h"

namespace shardwood {
namespace {

/// Writes the running sums of `read(i)` to `out[i]`, for i in [0, n), and takes them off `rest[i]`
/// unless that is null.
template <typename Team, typename Read>
SHARDWOOD_HD void RunningSums(Team team, std::uint32_t n, Read const& read, Sum* out, Sum* rest) {
  Sum carry{0, 0};
  for (std::uint32_t first = 0; first < n; first += Team::kBatch * team.kSize) {
    Sum values[Team::kBatch];
    Sum wholes[Team::kBatch];
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      auto const i = first + k * team.kSize + team.Lane();
      values[k] = i < n ? read(i) : Sum{0, 0};
      wholes[k] = i < n && rest != nullptr ? rest[i] : Sum{0, 0};
    }
#pragma unroll
    for (std::uint32_t k = 0; k < Team::kBatch; ++k) {
      if (first + k * team.kSize >= n) break;
      auto const i = first + k * team.kSize + team.Lane();
      auto const sum = carry + team.InclusiveSum(values[k]);
      carry = team.Last(sum);
      if (i < n) out[i] = sum;
      if (i < n && rest != nullptr) rest[i] = wholes[k] - sum;
    }
  }
}

/// The orders of `FeatureScan` that are worth trying: [0, n_first), and from `n_bins` the rest.
struct Orders {
  std::uint32_t n_first;
  std::uint32_t n_bins;
  std::uint32_t count;

  SHARDWOOD_HD std::uint32_t operator[](std::uint32_t i) const {
    return i < n_first ? i : i - n_first + n_bins;
  }
};

/// One feature of one job. `kGeneral` is off for scalar trees on numeric features, the usual case.
template <bool kGeneral>
struct SearchFeature {
  TreeView tree;
  Jobs jobs;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Targets() const {
    return kGeneral ? tree.nodes.n_targets : 1;
  }

  template <typename Team>
  SHARDWOOD_HD void Accumulate(Team team, std::uint32_t node, Feature feature) const {
    auto const& sibling = tree.nodes[node ^ 1];
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      auto* const own = tree.Histogram(tree.nodes[node].slot, target) + feature.first_bin;
      auto* const other = sibling.role == Role::kDerived
                              ? tree.Histogram(sibling.slot, target) + feature.first_bin
                              : nullptr;
      RunningSums(team, feature.n_bins, [&](std::uint32_t bin) { return own[bin]; }, own, other);
    }
  }

  /// By weight, or for vector leaves by how far their weights point the node's way.
  template <typename Team>
  SHARDWOOD_HD void SortCategories(Team team, std::uint32_t node, Feature feature,
                                   FeatureScan const& scan) const {
    auto const cell = [&](std::uint32_t category, std::uint32_t target) {
      auto const* sums = tree.Histogram(tree.nodes[node].slot, target) + feature.first_bin;
      return category == 0 ? sums[0] : sums[category] - sums[category - 1];
    };
    auto const weight = [&](Sum sum, std::uint32_t target) {
      return CategoryWeight(tree.params, tree.scales[target].FromUnits(sum));
    };
    auto* const sorted =
        tree.sorted + std::size_t{node - jobs.FirstNode()} * tree.n_sorted + feature.first_sorted;
    for (auto category = team.Lane(); category < feature.n_bins; category += team.kSize) {
      double key = 0;
      for (std::uint32_t target = 0; target < Targets(); ++target) {
        auto const direction =
            tree.params.vector_leaves ? weight(tree.nodes.Targets(node)[target].sum, target) : 1.0F;
        key += direction * weight(cell(category, target), target);
      }
      sorted[category] = {IsNan(key) ? 0 : key, category};
    }
    team.Sort(sorted, feature.n_bins);
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      RunningSums(
          team, feature.n_bins, [&](std::uint32_t i) { return cell(sorted[i].category, target); },
          scan.Sums(target), nullptr);
    }
    team.Sync();
  }

  [[nodiscard]] SHARDWOOD_HD float VectorGain(std::uint32_t node, FeatureScan const& scan,
                                              int monotone, std::uint32_t order) const {
    auto const& params = tree.params;
    double gain = 0;
    double left_hess = 0;
    double right_hess = 0;
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      auto const& parent = tree.nodes.Targets(node)[target];
      auto const left_units = scan.Left(order, target, scan.Missing(target));
      auto const left = tree.scales[target].FromUnits(left_units);
      auto const right = tree.scales[target].FromUnits(parent.sum - left_units);
      left_hess += left.hess;
      right_hess += right.hess;
      double left_score = 0;
      double right_score = 0;
      if (tree.has_monotone) {
        auto const weights = WeighChildren(params, left, right, parent.bounds, monotone);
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
        IsLegalChild(params, left_hess / Targets()) && IsLegalChild(params, right_hess / Targets());
    return legal ? static_cast<float>(gain - tree.nodes[node].score) : kNoGain;
  }

  template <typename Team>
  SHARDWOOD_HD Candidate BestScalar(Team team, std::uint32_t node, std::uint32_t index,
                                    int monotone, FeatureScan const& scan, Orders orders) const {
    ScalarJudge const judge{tree, node, monotone};
    auto const missing = scan.Missing(0);
    auto const exact = [&](std::uint32_t order) {
      return Candidate{judge.Gain(scan.Left(order, 0, missing)), index, order};
    };
    auto const for_each_bound = [&](auto const& visit) {
      Sum previous{0, 0};
#pragma unroll Team::kBatch
      for (auto i = team.Lane(); i < orders.count; i += team.kSize) {
        auto const left = scan.Left(orders[i], 0, missing);
        // After an empty bin, the same gain has come earlier.
        visit(orders[i], left == previous ? Ceiling::kIllegal : judge.Bound(left));
        previous = left;
      }
    };

    auto best = Candidate::None();
    auto goal = judge.Goal(LeadingGain(tree, node));
    if constexpr (Team::kSize > 1) {
      // One member's exact gain holds up them all, so each first tries its likeliest split.
      TopBounds top;
      std::uint32_t likeliest = 0;
      for_each_bound([&](std::uint32_t order, float bound) {
        likeliest = top.Add(bound) ? order : likeliest;
      });
      if (top.highest >= goal) best = Better(best, exact(likeliest));
      best = team.Reduce(best, BetterCandidate{});
      goal = std::max(goal, judge.Goal(best.gain));
      if (!team.Any(top.second >= goal)) return best;
    }
    for_each_bound([&](std::uint32_t order, float bound) {
      if (bound < goal) return;
      best = Better(best, exact(order));
      goal = std::max(goal, judge.Goal(best.gain));
    });
    return team.Reduce(best, BetterCandidate{});
  }

  template <typename Team>
  SHARDWOOD_HD Candidate Search(Team team, std::uint32_t node, std::uint32_t index,
                                Feature feature) const {
    FeatureScan const scan{tree, node, node - jobs.FirstNode(), feature};
    auto n_first = feature.n_bins;
    bool both_ways = feature.kind != FeatureKind::kNumeric;
    if (feature.kind == FeatureKind::kPartition) {
      SortCategories(team, node, feature, scan);
      n_first = std::min(feature.n_bins, tree.params.max_cat_threshold) - 1;
    }
    for (std::uint32_t target = 0; target < Targets(); ++target) {
      both_ways = both_ways || scan.Missing(target) != Sum{0, 0};
    }
    Orders const orders{n_first, feature.n_bins, both_ways ? 2 * n_first : n_first};
    if (!kGeneral || !tree.params.vector_leaves) {
      return BestScalar(team, node, index, feature.monotone, scan, orders);
    }
    auto best = Candidate::None();
    for (auto i = team.Lane(); i < orders.count; i += team.kSize) {
      best = Better(best, {VectorGain(node, scan, feature.monotone, orders[i]), index, orders[i]});
    }
    return team.Reduce(best, BetterCandidate{});
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const index = tree.first_searched + static_cast<std::uint32_t>(item % tree.n_searched);
    auto const left = jobs.FirstNode() + 2 * static_cast<std::uint32_t>(item / tree.n_searched);
    auto feature = tree.features[index];
    if (!kGeneral) feature.kind = FeatureKind::kNumeric;
#pragma unroll 1
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role == Role::kBuilt) Accumulate(team, node, feature);
    }
    team.Sync();
#pragma unroll 1
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role < Role::kBuilt || !IsAllowed(tree, jobs, node, index)) continue;
      auto const best = Search(team, node, index, feature);
      if (team.Lane() == 0) Enter(tree, jobs, node, best);
    }
  }
};

}  // namespace

void SearchFeatures(Stream& stream, TreeView const& tree, Jobs jobs) {
  if (tree.marks != nullptr) return SearchMarked(stream, tree, jobs);
  auto const items = std::size_t{jobs.count} * tree.n_searched;
  auto const grain = DivRoundUp(std::size_t{1024} * tree.n_features, tree.n_bins);
  if (tree.params.vector_leaves || tree.nodes.category_words > 0) {
    ForEachTeam(stream, items, SearchFeature<true>{tree, jobs}, grain);
  } else {
    ForEachTeam(stream, items, SearchFeature<false>{tree, jobs}, grain);
  }
}

}  // namespace shardwood

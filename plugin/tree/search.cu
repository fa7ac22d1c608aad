#include "runtime/team.h"
#include "tree/scan.h"
#include "tree/steps.h"

namespace shardwood {
namespace {

/// Writes the running sums of `read(i)` through `write(i, sum)`, for i in [0, n).
template <typename Team, typename Read, typename Write>
SHARDWOOD_HD void RunningSums(Team team, std::uint32_t n, Read const& read, Write const& write) {
  Sum carry{0, 0};
  auto next = team.Lane() < n ? read(team.Lane()) : carry;
  for (std::uint32_t first = 0; first < n; first += team.kSize) {
    auto const i = first + team.Lane();
    auto const value = next;
    next = i + team.kSize < n ? read(i + team.kSize) : Sum{0, 0};
    auto const sum = carry + team.InclusiveSum(value);
    carry = team.Last(sum);
    if (i < n) write(i, sum);
  }
}

/// Whether a scalar split's scores surely add up to less than `goal`. No weights score more than
/// the unconstrained ones, and comparing those takes no division. The margin covers the rounding of
/// float weights, and the two limits their underflow.
SHARDWOOD_HD bool FallsShort(double lambda, RealSum left, RealSum right, double goal) {
  constexpr double kMargin = 1 + 1e-5;
  auto const a = left.hess + lambda;
  auto const b = right.hess + lambda;
  return (left.grad * left.grad * b + right.grad * right.grad * a) * kMargin < goal * a * b &&
         goal > 1e-10 && a + b < 1e20;
}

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
      RunningSums(
          team, feature.n_bins, [&](std::uint32_t bin) { return own[bin]; },
          [&](std::uint32_t bin, Sum sum) {
            if (other != nullptr) other[bin] = other[bin] - sum;
            own[bin] = sum;
          });
    }
  }

  [[nodiscard]] SHARDWOOD_HD bool IsAllowed(std::uint32_t node, std::uint32_t feature) const {
    if (tree.column_keys != nullptr &&
        tree.column_keys[std::size_t{node - jobs.FirstNode()} * tree.n_features + feature] ==
            kColumnLeftOut) {
      return false;
    }
    if (tree.feature_groups == nullptr || node == kRoot) return true;
    auto const words = tree.nodes.group_words;
    for (std::uint32_t word = 0; word < words; ++word) {
      if ((tree.nodes.Groups(node)[word] &
           tree.feature_groups[std::size_t{feature} * words + word]) != 0)
        return true;
    }
    while (node != kRoot) {
      node = tree.nodes[node].parent;
      if (tree.nodes[node].best.feature == feature) return true;
    }
    return false;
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
      return Weight(tree.params, tree.scales[target].FromUnits(sum));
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
          [&](std::uint32_t i, Sum sum) { scan.Sums(target)[i] = sum; });
    }
    team.Sync();
  }

  [[nodiscard]] SHARDWOOD_HD float ScalarGain(Scale const& scale, Sum total, Bounds bounds,
                                              float score, int monotone, Sum left_units) const {
    auto const& params = tree.params;
    auto const left = scale.FromUnits(left_units);
    auto const right = scale.FromUnits(total - left_units);
    if (!IsLegalChild(params, left.hess) || !IsLegalChild(params, right.hess)) return kNoGain;
    auto const weights = WeighChildren(params, left, right, bounds, monotone);
    if (!weights.in_order) return kNoGain;
    return static_cast<float>(Score(params, left, weights.left)) +
           static_cast<float>(Score(params, right, weights.right)) - score;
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
      if (tree.has_monotone) {
        auto const weights = WeighChildren(params, left, right, parent.bounds, monotone);
        gain += Score(params, left, weights.left);
        gain += Score(params, right, weights.right);
      } else {
        gain += BestScore(params, left);
        gain += BestScore(params, right);
      }
    }
    bool const legal =
        IsLegalChild(params, left_hess / Targets()) && IsLegalChild(params, right_hess / Targets());
    return legal ? static_cast<float>(gain - tree.nodes[node].score) : kNoGain;
  }

  template <typename Team>
  SHARDWOOD_HD Candidate Search(Team team, std::uint32_t node, std::uint32_t index,
                                Feature feature) const {
    FeatureScan const scan{tree, node, node - jobs.FirstNode(), feature};
    // The orders to try are [0, n_first) and [n_bins, n_bins + n_second).
    auto n_first = feature.n_bins;
    auto n_second = feature.kind == FeatureKind::kOneHot ? n_first : 0;
    if (feature.kind == FeatureKind::kPartition) {
      SortCategories(team, node, feature, scan);
      n_first = n_second = std::min(feature.n_bins, tree.params.max_cat_threshold) - 1;
    }
    for (std::uint32_t target = 0; target < Targets() && feature.kind == FeatureKind::kNumeric;
         ++target) {
      if (scan.Missing(target) != Sum{0, 0}) n_second = n_first;
    }

    auto const scale = tree.scales[0];
    auto const total = tree.nodes.Targets(node)->sum;
    auto const bounds = tree.nodes.Targets(node)->bounds;
    auto const score = static_cast<float>(tree.nodes[node].score);
    auto const missing = scan.Missing(0);
    auto best = Candidate::None();
    Sum previous{0, 0};
    for (auto i = team.Lane(); i < n_first + n_second; i += team.kSize) {
      auto const order = i < n_first ? i : i - n_first + feature.n_bins;
      float gain = 0;
      if (kGeneral && tree.params.vector_leaves) {
        gain = VectorGain(node, scan, feature.monotone, order);
      } else {
        auto const left = scan.Left(order, 0, missing);
        if (left == previous) continue;  // An empty bin: the same gain has come earlier.
        previous = left;
        // A lone thread sees every split, so it soon has one that rules out most others.
        if constexpr (Team::kSize == 1) {
          if (FallsShort(tree.params.lambda, scale.FromUnits(left), scale.FromUnits(total - left),
                         double{best.gain} + score))
            continue;
        }
        gain = ScalarGain(scale, total, bounds, score, feature.monotone, left);
      }
      if (gain > best.gain && gain < kInfinity) best = {gain, index, order};
    }
    return team.Reduce(best, BetterCandidate{});
  }

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t item) const {
    auto const index = tree.first_searched + static_cast<std::uint32_t>(item % tree.n_searched);
    auto const left = jobs.FirstNode() + 2 * static_cast<std::uint32_t>(item / tree.n_searched);
    auto feature = tree.features[index];
    if (!kGeneral) feature.kind = FeatureKind::kNumeric;
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role == Role::kBuilt) Accumulate(team, node, feature);
    }
    team.Sync();
    for (auto node = left; node < left + 2; ++node) {
      if (tree.nodes[node].role < Role::kBuilt) continue;
      auto const best =
          IsAllowed(node, index) ? Search(team, node, index, feature) : Candidate::None();
      if (team.Lane() == 0) {
        tree.candidates[std::size_t{node - jobs.FirstNode()} * tree.n_features + index] = best;
      }
    }
  }
};

}  // namespace

void SearchFeatures(Device& device, TreeView const& tree, Jobs jobs) {
  auto const items = std::size_t{jobs.count} * tree.n_searched;
  auto const grain = DivRoundUp(std::size_t{1024} * tree.n_features, tree.n_bins);
  if (tree.params.vector_leaves || tree.nodes.category_words > 0) {
    ForEachTeam(device, items, SearchFeature<true>{tree, jobs}, grain);
  } else {
    ForEachTeam(device, items, SearchFeature<false>{tree, jobs}, grain);
  }
}

}  // namespace shardwood

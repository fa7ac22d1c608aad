// Small matrices, gradients and a grower, for the tests of tree growth.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <random>
#include <tuple>
#include <vector>

#include "data/matrix.h"
#include "runtime/stats.h"
#include "support.h"
#include "tree/grow/grower.h"

namespace shardwood::test {

/// Rows of `value(row, column)`, where NaN is missing.
class TableSource final : public RowSource {
 public:
  TableSource(std::size_t n_rows, std::vector<std::uint8_t> categorical,
              std::function<float(std::size_t, std::uint32_t)> const& value)
      : categorical_{std::move(categorical)} {
    for (std::size_t row = 0; row < n_rows; ++row) {
      for (std::uint32_t column = 0; column < Columns(); ++column) {
        if (auto const x = value(row, column); !std::isnan(x)) entries_.push_back({column, x});
      }
      offsets_.push_back(entries_.size());
    }
  }

  [[nodiscard]] std::size_t Rows() const override { return offsets_.size() - 1; }
  [[nodiscard]] std::size_t Columns() const override { return categorical_.size(); }
  [[nodiscard]] std::size_t Values() const override { return entries_.size(); }
  [[nodiscard]] std::vector<std::uint8_t> Categorical() const override { return categorical_; }
  void ForEachPage(std::function<void(HostPage const&)> const& visit) const override {
    visit({0, offsets_, entries_.data()});
  }

 private:
  std::vector<std::uint8_t> categorical_;
  std::vector<std::uint64_t> offsets_{0};
  std::vector<Entry> entries_;
};

/// A matrix, gradients and a grower that can move from layout to layout.
class Bench {
 public:
  Bench(TableSource source, std::vector<std::vector<GradientPair>> planes)
      : source_{std::move(source)}, planes_{std::move(planes)} {}

  /// One tree, on all planes.
  Tree Grow(Placement const& placement, TreeParams const& params, int max_bin = 256) {
    return GrowRound(placement, params, max_bin, 1, 1).front();
  }
  /// `n_parallel` trees for each of `n_groups` equal parts of the planes.
  std::vector<Tree> GrowRound(Placement const& placement, TreeParams const& params, int max_bin,
                              std::uint32_t n_groups, std::uint32_t n_parallel) {
    HostFields const host{.n_rows = source_.Rows(), .weights = weights};
    matrix_.Reshard(Place(*context, placement, source_.Rows(), source_.Columns(), {}, Footprint{}));
    matrix_.UpdateFields(host, FieldHashes::Of(host));
    auto const& bins = matrix_.Bins(Comm(), source_, max_bin);
    gradients_.Reserve(matrix_.Rows(), 1, planes_.size());
    for (std::size_t plane = 0; plane < planes_.size(); ++plane)
      gradients_.Upload(planes_[plane], plane);
    GradientSlice const first{&gradients_, 0, planes_.size() / n_groups};
    margins_ = Column<float>::FromHost(
        matrix_.Rows(), std::vector<float>(source_.Rows() * planes_.size()), planes_.size());
    TreeInput input{bins,
                    matrix_.CurrentFields().weights,
                    first,
                    refit ? first : GradientSlice{},
                    {RandomKey::ForRound(0, round), n_parallel, 0, 0, n_groups * n_parallel},
                    &margins_};
    input.unlock_bins = [&] { when_unlocked(matrix_); };
    std::vector<Tree> trees;
    for (batch_sizes.clear(); input.trees.count > 0;) {
      auto const joins = GetStat(Stat::kJoins);
      auto const pending = grower_.Grow(Comm(), input, params);
      std::ranges::move(pending.collect(), std::back_inserter(trees));
      joins_of_last_tree = GetStat(Stat::kJoins) - joins;
      batch_sizes.push_back(pending.count);
      input.trees = input.trees.Part(pending.count, input.trees.count - pending.count);
    }
    return trees;
  }
  [[nodiscard]] BinnedMatrix const& Bins(int max_bin) {
    return matrix_.Bins(Comm(), source_, max_bin);
  }
  [[nodiscard]] Cuts const& BinCuts(int max_bin) { return Bins(max_bin).Summary().cuts; }
  /// Where the last round has put the first plane.
  [[nodiscard]] GradientSlice FirstGradients() const { return {&gradients_, 0, 1}; }
  /// Multiplies the gradients of later rounds.
  void ScaleGradients(float factor) {
    for (auto& plane : planes_) {
      for (auto& pair : plane) pair.grad *= factor;
    }
  }
  [[nodiscard]] std::vector<int> Leaves() const { return LeafOfEachRow(grower_.Rows()); }
  [[nodiscard]] std::vector<float> Margins() const { return margins_.ToHost(); }
  [[nodiscard]] std::vector<GradientPair> const& Plane(std::size_t plane) const {
    return planes_[plane];
  }

  std::vector<float> weights;
  bool refit = false;
  int round = 0;
  std::function<void(ShardedMatrix&)> when_unlocked = [](ShardedMatrix&) {};
  ExecutionContext* context = &Context();
  std::int64_t joins_of_last_tree = 0;
  std::vector<std::uint32_t> batch_sizes;  ///< Of the last round.

 private:
  TableSource source_;
  std::vector<std::vector<GradientPair>> planes_;
  ShardedMatrix matrix_;
  Gradients gradients_;
  Column<float> margins_;
  Grower grower_;
};

/// Normal values, each present with chance `density`. With `levels`, column 1 has 3 categories and
/// column 2 that many.
inline TableSource RandomTable(std::size_t n_rows, std::size_t n_columns, float density = 1,
                               int levels = 0) {
  std::mt19937 random{1};
  std::vector<std::uint8_t> categorical(n_columns);
  if (levels > 0) categorical.at(1) = categorical.at(2) = 1;
  return {n_rows, categorical, [&](std::size_t, std::uint32_t column) {
            if (std::uniform_real_distribution<float>{}(random) >= density) return kMissing;
            if (categorical[column] == 0) return std::normal_distribution<float>{}(random);
            return static_cast<float>(random() % (column == 1 ? 3 : levels));
          }};
}

/// `spread` is the standard deviation of the logarithm of each row's scale.
inline std::vector<std::vector<GradientPair>> RandomGradients(std::size_t n_rows,
                                                              std::size_t n_planes = 1,
                                                              float spread = 0) {
  std::mt19937 random{2};
  std::normal_distribution<float> normal;
  std::vector<std::vector<GradientPair>> planes(n_planes);
  for (auto& plane : planes) {
    while (plane.size() < n_rows) {
      auto const scale = std::exp(spread * normal(random));
      plane.push_back({scale * normal(random), scale * (0.5F + std::abs(normal(random)))});
    }
  }
  return planes;
}

/// All of a tree, in a form that compares and prints.
inline auto AllOf(Tree const& tree) {
  std::vector<std::tuple<int, std::uint32_t, float, std::vector<std::uint32_t>, bool, float>>
      splits;
  splits.reserve(tree.splits.size());
  for (auto const& s : tree.splits) {
    splits.emplace_back(s.node, s.feature, s.threshold, s.categories, s.default_left, s.gain);
  }
  return std::tuple{splits, tree.covers, tree.weights, tree.own_weights, tree.values};
}

/// Sets a switch for one scope.
class Switched {
 public:
  Switched(Switch which, std::int64_t value) : which_{which}, old_{GetSwitch(which)} {
    SetSwitch(which, value);
  }
  Switched(Switched const&) = delete;
  Switched& operator=(Switched const&) = delete;
  ~Switched() { SetSwitch(which_, old_); }

 private:
  Switch which_;
  std::int64_t old_;
};

/// Every rule that is off by default.
constexpr TreeRules kAllRules{true, true, true, true, true, true};

inline Placement const kOneCpuShard{0, {}, 1};

}  // namespace shardwood::test

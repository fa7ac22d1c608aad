// Random forests and rows, and a plain walk of them that shares no code with the predictor.
#pragma once

#include <bit>
#include <cmath>
#include <deque>
#include <memory>
#include <random>
#include <vector>

#include "predict/model.h"
#include "predict/pipeline/host_rows.h"
#include "support.h"

namespace shardwood::test {

struct ForestRecipe {
  std::uint32_t n_features = 6;
  std::uint32_t n_outputs = 1;
  std::uint32_t n_trees = 40;
  int depth = 5;
  double stop = 0.1;   ///< The chance that a node above `depth` is a leaf.
  bool chain = false;  ///< One child of every split is a leaf.
  bool categories = false;
  bool vectors = false;
  bool weights = false;
};

class RandomForest {
 public:
  RandomForest(ForestRecipe const& wanted, unsigned seed)
      : recipe{wanted}, model{wanted.n_features, wanted.n_outputs}, random_{seed} {
    while (trees.size() < recipe.n_trees) Grow();
  }

  void Grow() {
    auto& tree = trees.emplace_back(1);
    Fill(&tree, 0, 0, false);
    model.Append(tree, recipe.vectors ? predict::Tree::kAllOutputs : range.end % recipe.n_outputs);
    ++range.end;
    if (recipe.weights) range.weights.push_back(static_cast<float>(Uniform()));
  }

  /// Values that often lie on a threshold, and are sometimes odd or missing.
  std::vector<float> Rows(std::size_t n_rows, double missing = 0.1) {
    std::vector<float> cells(n_rows * recipe.n_features);
    for (auto& cell : cells) cell = Uniform() < missing ? kMissing : Value();
    return cells;
  }

  static bool GoesLeft(predict::SourceNode const& node, float value) {
    if (std::isnan(value)) return node.missing_left;
    if (!node.categorical) return value < node.threshold;
    if (value < 0 || value >= static_cast<float>(32 * node.categories.size())) return true;
    auto const code = static_cast<std::size_t>(value);
    return (node.categories[code / 32] & 0x80000000U >> code % 32) == 0;
  }

  [[nodiscard]] int LeafOf(std::size_t tree, float const* row) const {
    int id = 0;
    for (auto const* node = trees[tree].data(); node->left != -1; node = &trees[tree][id]) {
      id = GoesLeft(*node, row[node->feature]) ? node->left : node->right;
    }
    return id;
  }

  /// What a leaf of `tree` adds to `output`, before the tree's weight. Null if it adds nothing.
  [[nodiscard]] float const* ValueOf(std::size_t tree, int leaf, std::size_t output) const {
    if (recipe.vectors) return &trees[tree][leaf].values[output];
    return tree % recipe.n_outputs == output ? trees[tree][leaf].values.data() : nullptr;
  }

  [[nodiscard]] std::vector<float> Margins(std::vector<float> const& rows,
                                           std::vector<float> margins) const {
    for (std::size_t i = 0; i < margins.size(); ++i) {
      for (auto tree = range.begin; tree < range.end; ++tree) {
        auto const leaf = LeafOf(tree, &rows[i / recipe.n_outputs * recipe.n_features]);
        auto const* value = ValueOf(tree, leaf, i % recipe.n_outputs);
        if (value != nullptr) margins[i] += range.Weight(tree) * *value;
      }
    }
    return margins;
  }

  ForestRecipe recipe;
  std::vector<std::vector<predict::SourceNode>> trees;
  predict::Model model;
  predict::TreeRange range;

 private:
  double Uniform() { return std::uniform_real_distribution{}(random_); }

  float Value() {
    constexpr float kOdd[] = {-0.0F, 1e-42F, 33, 64, 3e9F, -3e38F, INFINITY, -INFINITY};
    if (Uniform() < 0.05) return kOdd[random_() % std::size(kOdd)];
    return static_cast<float>(random_() % 40) / 4 - 2;
  }

  void Fill(std::vector<predict::SourceNode>* tree, int id, int depth, bool must_end) {
    predict::SourceNode node;
    if (must_end || depth == recipe.depth || Uniform() < recipe.stop) {
      auto& values = values_.emplace_back(recipe.vectors ? recipe.n_outputs : 1);
      for (auto& value : values) value = static_cast<float>(2 * Uniform() - 1);
      node.values = values;
      node.cover = static_cast<float>(random_() % 20);
    } else {
      bool const swapped = random_() % 2 == 0;  // Model files need not have the left child first.
      node = {.left = static_cast<int>(tree->size()) + swapped,
              .right = static_cast<int>(tree->size()) + !swapped,
              .feature = static_cast<std::uint32_t>(random_() % recipe.n_features),
              .threshold = Uniform() < 0.01 ? kMissing : Value(),
              .missing_left = random_() % 2 == 0,
              .categorical = recipe.categories && random_() % 3 == 0};
      if (node.categorical) {
        auto& words = words_.emplace_back(random_() % 3);
        for (auto& word : words) word = random_();
        node.categories = words;
      }
      tree->resize(tree->size() + 2);
      Fill(tree, node.left, depth + 1, recipe.chain && swapped);
      Fill(tree, node.right, depth + 1, recipe.chain && !swapped);
      node.cover = (*tree)[node.left].cover + (*tree)[node.right].cover;
    }
    (*tree)[id] = node;
  }

  std::mt19937 random_;
  std::deque<std::vector<float>> values_;
  std::deque<std::vector<std::uint32_t>> words_;
};

/// Runs `job` on dense `rows` in host memory, with every result starting at `start`.
inline std::vector<float> RunDense(predict::Job const& job, LayoutPtr const& layout,
                                   std::vector<float> const& rows, float start = 0) {
  auto const n_columns = rows.size() / layout->Rows();
  std::vector<float> out(layout->Rows() * job.width, start);
  predict::HostRowPipeline{job, layout, n_columns, out.data()}.Run(
      [&](std::size_t begin, std::size_t end, float* to) {
        std::copy_n(&rows[begin * n_columns], (end - begin) * n_columns, to);
      });
  return out;
}

inline testing::AssertionResult SameBits(std::vector<float> const& a, std::vector<float> const& b) {
  if (a.size() != b.size()) return testing::AssertionFailure() << "The sizes differ.";
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::bit_cast<std::uint32_t>(a[i]) == std::bit_cast<std::uint32_t>(b[i])) continue;
    return testing::AssertionFailure() << a[i] << " is not " << b[i] << " at " << i;
  }
  return testing::AssertionSuccess();
}

}  // namespace shardwood::test

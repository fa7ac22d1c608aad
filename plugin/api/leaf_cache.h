// The leaf values that a matrix's rows reach in a model's first trees, for dropout.
//
// Dropout changes the weights of old trees in every round, so the margins must be added up anew.
// With these values that takes one pass over memory, and each tree is walked only once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "api/model_view.h"
#include "api/predictor.h"
#include "data/layout/column.h"

namespace shardwood::api {

/// It is valid as long as the model only grows, and the rows keep their values.
class LeafCache {
 public:
  /// Queues adding the model's first trees to `margins`, in order and each times its weight, and
  /// returns how many those are. It first takes in as many new trees as its budget allows.
  int AddTrees(ModelView const& model, std::span<float const> weights, RawMatrix const& rows,
               std::size_t values_per_row, Predictor const& predictor, Column<float>* margins);

 private:
  /// Consecutive trees, no two of which add to the same output.
  struct Layer {
    Column<float> values;    ///< [row][output]. -0, which adds nothing, where it has no tree.
    std::vector<int> trees;  ///< [output]: its tree, or -1.
  };

  void AddLayer(ModelView const& model, RawMatrix const& rows, Predictor const& predictor);

  std::vector<Layer> layers_;
  std::size_t most_layers_ = 0;
  int n_trees_ = 0;
};

}  // namespace shardwood::api

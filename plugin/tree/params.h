// The parameters of tree growth. Each means what it means for XGBoost's `hist`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tree/rules.h"

namespace shardwood {

/// The parameters that kernels read.
struct SplitParams {
  float lambda = 1;
  float alpha = 0;
  float gamma = 0;
  float min_child_weight = 1;
  float max_delta_step = 0;
  int max_depth = 6;  ///< 0: no limit.
  std::uint32_t max_cat_to_onehot = 4;
  std::uint32_t max_cat_threshold = 64;
  float colsample_bytree = 1;
  float colsample_bylevel = 1;
  float colsample_bynode = 1;
  bool vector_leaves = false;
  TreeRules rules;
};

enum class RowSampling : std::uint8_t { kUniform, kGradientBased, kBootstrap };

struct Constraints {
  std::vector<int> monotone;  ///< May be shorter than the features.
  bool limits_interactions = false;
  std::vector<std::vector<std::uint32_t>> interactions;
  std::vector<float> feature_weights;  ///< Empty: all alike.

  bool operator==(Constraints const&) const = default;
};

struct TreeParams {
  SplitParams split;
  Constraints constraints;
  float learning_rate = 0.3F;
  int max_leaves = 0;  ///< 0: no limit.
  bool lossguide = false;
  float subsample = 1;
  RowSampling sampling = RowSampling::kUniform;
  float multi_projection_ratio = 1;  ///< 1: splits are chosen on the gradients of all targets.
  std::size_t max_stored_histograms = SIZE_MAX;
  std::size_t max_histogram_bytes = SIZE_MAX;
  bool compare_ranks = false;  ///< Check that every device has grown the same tree.
};

}  // namespace shardwood

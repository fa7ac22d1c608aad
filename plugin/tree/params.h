// The parameters of tree growth. Each means what it means for XGBoost's `hist`.
//
// Declare a new parameter here, and the compiler leads to the rest:
//   - `ReadTreeParams` does not compile until it gives the new field a value.
//   - Memory that is kept from tree to tree is built from a `Workspace::Key` alone, so it cannot
//     depend on a parameter without also noticing when that changes.
//   - Workers compare all of XGBoost's parameters through its own list of them, and Shardwood's
//     through `DescribeTreeSettings`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tree/rules.h"

namespace shardwood {

/// The parameters that kernels read. Every launch gets a copy.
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

  bool operator==(SplitParams const&) const = default;
};

enum class RowSampling : std::uint8_t { kUniform, kGradientBased, kBootstrap };

/// Which features a split may use, and how.
struct Constraints {
  std::vector<int> monotone;  ///< -1, 0 or 1 by feature. Features past its end have 0.
  bool limits_interactions = false;
  /// Sets of features that may share a path.
  std::vector<std::vector<std::uint32_t>> interactions;
  std::vector<float> feature_weights;  ///< For column sampling. Empty: all alike.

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
  std::size_t max_stored_histograms = SIZE_MAX;  ///< XGBoost's `max_cached_hist_node`.
  std::size_t max_histogram_bytes = SIZE_MAX;    ///< Follows from `max_gpu_memory`.
  bool compare_ranks = false;  ///< Check that every device has grown the same tree.
};

}  // namespace shardwood

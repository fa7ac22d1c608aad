#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "objective/rules.h"

namespace shardwood {

/// The distribution of the noise in an accelerated failure time model.
enum class Noise : std::uint8_t { kNormal, kLogistic, kExtreme };

/// The parameters of all objectives and metrics, with XGBoost's names, meanings and defaults.
/// Each reads only its own.
struct LossParameters {
  static constexpr std::uint32_t kWholeQuery = std::numeric_limits<std::uint32_t>::max();

  float scale_pos_weight = 1;
  float huber_slope = 1;
  float max_delta_step = 0.7F;
  float tweedie_variance_power = 1.5F;
  std::size_t num_class = 0;
  std::vector<float> alphas;  ///< `quantile_alpha` or `expectile_alpha`.
  Noise aft_loss_distribution = Noise::kNormal;
  float aft_loss_distribution_scale = 1;

  bool sampled_pairs = false;  ///< `lambdarank_pair_method` is "mean".
  std::uint32_t num_pair_per_sample = 32;
  bool normalization = true;
  bool score_normalization = true;
  bool unbiased = false;
  double bias_norm = 1;
  bool ndcg_exp_gain = true;

  // What follows a metric's name.
  float suffix = 0.5F;  ///< Of "error@", "tweedie-nloglik@" and "ams@".
  bool minus = false;   ///< A query without relevant rows scores 0, not 1.

  LossRules rules;

  /// How many of a query's first rows count. A metric's "@k" arrives as `num_pair_per_sample`.
  [[nodiscard]] std::uint32_t TopK() const {
    return sampled_pairs ? kWholeQuery : num_pair_per_sample;
  }

  bool operator==(LossParameters const&) const = default;
};

}  // namespace shardwood

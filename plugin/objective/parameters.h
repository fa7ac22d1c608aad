// The parameters of objectives and metrics. The adapter reads them from XGBoost's configuration.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "objective/rules.h"

namespace shardwood {

/// The distribution of the noise in an accelerated failure time model.
enum class Noise : std::uint8_t { kNormal, kLogistic, kExtreme };

/// The fields have XGBoost's meanings and defaults. All objectives and metrics get this one struct,
/// and each reads only its own fields.
struct LossParameters {
  /// The `TopK` that leaves no row out.
  static constexpr std::uint32_t kWholeQuery = std::numeric_limits<std::uint32_t>::max();

  float scale_pos_weight = 1;
  float huber_slope = 1;
  float max_delta_step = 0.7F;
  float tweedie_variance_power = 1.5F;
  std::size_t num_class = 0;
  std::vector<float> alphas;  ///< `quantile_alpha` or `expectile_alpha`.
  Noise aft_loss_distribution = Noise::kNormal;
  float aft_loss_distribution_scale = 1;

  // Ranking. XGBoost's names begin with "lambdarank_", except for the last.
  bool sampled_pairs = false;  ///< `lambdarank_pair_method` is "mean".
  std::uint32_t num_pair_per_sample = 32;
  bool normalization = true;
  bool score_normalization = true;
  bool unbiased = false;
  double bias_norm = 1;
  bool ndcg_exp_gain = true;

  // What follows a metric's name.
  float suffix = 0.5F;  ///< The number after "error@", "tweedie-nloglik@" or "ams@".
  bool minus = false;   ///< A final "-": a query without relevant rows scores 0, not 1.

  LossRules rules;

  /// How many of a query's first rows count. A metric's "@k" arrives as `num_pair_per_sample`.
  [[nodiscard]] std::uint32_t TopK() const {
    return sampled_pairs ? kWholeQuery : num_pair_per_sample;
  }

  bool operator==(LossParameters const&) const = default;
};

}  // namespace shardwood

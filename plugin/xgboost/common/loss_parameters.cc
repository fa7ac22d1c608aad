#include "xgboost/common/loss_parameters.h"

#include <map>
#include <sstream>
#include <string>

#include "loss_rules.h"
#include "src/common/param_array.h"

namespace shardwood::adapter {

LossParameters ReadParameters(xgboost::Json const& config) {
  std::map<std::string, std::string> saved;
  for (auto const& [group, members] : xgboost::get<xgboost::Object const>(config)) {
    if (!group.ends_with("_param")) continue;
    for (auto const& [name, text] : xgboost::get<xgboost::Object const>(members)) {
      saved[name] = xgboost::get<xgboost::String const>(text);
    }
  }
  auto const read = [&](char const* name, auto* value) {
    if (!saved.contains(name)) return;
    std::istringstream text{saved[name]};
    text >> *value;
  };

  LossParameters parameters;
  parameters.rules = release::kLossRules;
  read("scale_pos_weight", &parameters.scale_pos_weight);
  read("huber_slope", &parameters.huber_slope);
  read("max_delta_step", &parameters.max_delta_step);
  read("tweedie_variance_power", &parameters.tweedie_variance_power);
  read("num_class", &parameters.num_class);
  xgboost::common::ParamArray<float> alphas{"alpha"};
  read("quantile_alpha", &alphas);
  read("expectile_alpha", &alphas);
  parameters.alphas = alphas.Get();

  if (saved["aft_loss_distribution"] == "logistic")
    parameters.aft_loss_distribution = Noise::kLogistic;
  if (saved["aft_loss_distribution"] == "extreme")
    parameters.aft_loss_distribution = Noise::kExtreme;
  read("aft_loss_distribution_scale", &parameters.aft_loss_distribution_scale);

  parameters.sampled_pairs = saved["lambdarank_pair_method"] == "mean";
  auto pairs = LossParameters::kWholeQuery;  // Also XGBoost's mark for "not set".
  read("lambdarank_num_pair_per_sample", &pairs);
  if (pairs != LossParameters::kWholeQuery) {
    parameters.num_pair_per_sample = pairs;
  } else if (parameters.sampled_pairs) {
    parameters.num_pair_per_sample = 1;
  }
  read("lambdarank_normalization", &parameters.normalization);
  read("lambdarank_score_normalization", &parameters.score_normalization);
  read("lambdarank_unbiased", &parameters.unbiased);
  read("lambdarank_bias_norm", &parameters.bias_norm);
  read("ndcg_exp_gain", &parameters.ndcg_exp_gain);
  return parameters;
}

}  // namespace shardwood::adapter

// The formulas of objectives and metrics on which XGBoost's releases disagree.
#pragma once

namespace shardwood {

/// Users do not choose these: each adapter sets them to what its release of XGBoost computes.
struct LossRules {
  // Hessians.

  /// Poisson, gamma and Tweedie mix the exact hessian with the gradient's terms, which keeps every
  /// Newton step between -3 and 3. Otherwise gamma and Tweedie use the exact hessian, and Poisson
  /// multiplies it by exp(`max_delta_step`).
  bool bounded_log_link_steps = false;
  /// Pseudo-Huber uses gradient / residual, not the exact hessian, which vanishes far faster.
  bool secant_huber_hessian = false;
  /// Softmax uses |p - y|, not 2p(1 - p).
  bool residual_softmax_hessian = false;

  // Intercepts. Where nothing else is said, the alternative is one Newton step from a margin of 0.

  /// With `scale_pos_weight`, a loss starts from the mean label under the scaled weights.
  bool scaled_mean_intercept = false;
  /// binary:logitraw starts from the logit of the mean label, not from that mean itself.
  bool logit_raw_intercept = false;
  /// binary:hinge starts from 1 or -1, for the class with more weight, or from 0 in a tie.
  bool majority_hinge_intercept = false;
  /// reg:squaredlogerror starts from exp(m) - 1, where m is the mean of log(1 + label).
  bool log_mean_intercept = false;
  /// survival:cox starts from a hazard ratio of 1.
  bool unit_cox_intercept = false;
  /// reg:absoluteerror starts from the median label, not one Newton step from the mean.
  bool median_absolute_intercept = false;
  /// reg:quantileerror starts from the least label that has a share `alpha` of the weight at or
  /// below it. Otherwise it interpolates between two labels if there are no weights.
  bool stepwise_quantile_intercept = false;

  // Labels.

  /// binary:hinge refuses labels other than 0 and 1.
  bool binary_hinge_labels = false;

  // Metrics.

  /// ndcg multiplies the score of a query without relevant rows by the query's weight, as it does
  /// every other. Otherwise that query adds 1 to the weighted sum, whatever its weight.
  bool weighted_ndcg_without_hits = false;

  bool operator==(LossRules const&) const = default;
};

}  // namespace shardwood

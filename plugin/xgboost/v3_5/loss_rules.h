// How XGBoost 3.5 computes objectives and metrics, where its releases differ.
#pragma once

#include "objective/rules.h"

namespace shardwood::adapter::release {

constexpr LossRules kLossRules{
    .bounded_log_link_steps = true,
    .secant_huber_hessian = true,
    .residual_softmax_hessian = true,
    .scaled_mean_intercept = true,
    .logit_raw_intercept = true,
    .majority_hinge_intercept = true,
    .log_mean_intercept = true,
    .unit_cox_intercept = true,
    .median_absolute_intercept = true,
    .stepwise_quantile_intercept = true,
    .binary_hinge_labels = true,
    .weighted_ndcg_without_hits = true,
};

}  // namespace shardwood::adapter::release

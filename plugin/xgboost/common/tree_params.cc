#include "xgboost/common/tree_params.h"

#include "release.h"
#include "runtime/error.h"
#include "tree_rules.h"

namespace shardwood::adapter {
namespace {

using xgboost::tree::TrainParam;

Constraints ReadConstraints(TrainParam const& param, xgboost::MetaInfo const& info) {
  Constraints constraints{.monotone = param.monotone_constraints,
                          .limits_interactions = !param.interaction_constraints.empty(),
                          .feature_weights = info.feature_weights.ConstHostVector()};
  if (!constraints.limits_interactions) return constraints;
  try {
    xgboost::ParseInteractionConstraint(param.interaction_constraints, &constraints.interactions);
  } catch (dmlc::Error const& error) {
    Fail("Failed to parse feature interaction constraint ", param.interaction_constraints, ": ",
         error.what());
  }
  return constraints;
}

api::HostGradients PairsOf(xgboost::linalg::Matrix<xgboost::GradientPair> const& pairs) {
  static_assert(sizeof(GradientPair) == sizeof(xgboost::GradientPair));
  auto const view = pairs.HostView();
  return {reinterpret_cast<GradientPair const*>(view.Values().data()), view.Shape(0), view.Shape(1),
          view.Stride(0), view.Stride(1)};
}

}  // namespace

TreeParams ReadTreeParams(TrainParam const& param,
                          xgboost::tree::HistMakerTrainParam const& hist_param,
                          xgboost::MetaInfo const& info, bool vector_leaves) {
  return {.split = {.lambda = param.reg_lambda,
                    .alpha = param.reg_alpha,
                    .gamma = param.min_split_loss,
                    .min_child_weight = param.min_child_weight,
                    .max_delta_step = param.max_delta_step,
                    .max_depth = param.max_depth,
                    .max_cat_to_onehot = param.max_cat_to_onehot,
                    .max_cat_threshold = static_cast<std::uint32_t>(param.max_cat_threshold),
                    .colsample_bytree = param.colsample_bytree,
                    .colsample_bylevel = param.colsample_bylevel,
                    .colsample_bynode = param.colsample_bynode,
                    .vector_leaves = vector_leaves,
                    .rules = release::kTreeRules},
          .constraints = ReadConstraints(param, info),
          .learning_rate = param.learning_rate,
          .max_leaves = param.max_leaves,
          .lossguide = param.grow_policy == TrainParam::kLossGuide,
          .subsample = param.subsample,
          .sampling = param.sampling_method == TrainParam::kUniform ? RowSampling::kUniform
                                                                    : RowSampling::kGradientBased,
          .multi_projection_ratio = release::ProjectionRatio(param),
          .max_stored_histograms = release::MaxCachedHistograms(hist_param),
          .compare_ranks = hist_param.debug_synchronize};
}

void LoadHistParam(xgboost::Json const& config, xgboost::tree::HistMakerTrainParam* hist_param) {
  auto const& members = xgboost::get<xgboost::Object const>(config);
  if (auto const found = members.find("hist_train_param"); found != members.end()) {
    xgboost::FromJson(found->second, hist_param);
  }
}

api::GivenGradients ViewOf(xgboost::GradientContainer const& gradients) {
  return {PairsOf(gradients.gpair),
          gradients.HasValueGrad() ? PairsOf(gradients.value_gpair) : api::HostGradients{}};
}

}  // namespace shardwood::adapter

#include "xgboost/common/tree_params.h"

#include "release.h"
#include "runtime/error.h"
#include "tree/every_field.h"
#include "tree_rules.h"

namespace shardwood::adapter {
namespace {

using xgboost::tree::TrainParam;

template <typename Param>
constexpr bool kHasProjection = requires(Param param) { param.multi_projection_ratio; };

// The count includes the base class. All fields are read below, except `max_bin`, which the bins
// have applied already, and `refresh_leaf` and `sparse_threshold`, which serve XGBoost's own
// updaters.
static_assert(CountFields<TrainParam>() == (kHasProjection<TrainParam> ? 23 : 22),
              "XGBoost's TrainParam has changed. Read each new field in ReadTreeParams.");

std::vector<std::vector<std::uint32_t>> ParseInteractions(std::string const& text) {
  std::vector<std::vector<std::uint32_t>> sets;
  if (text.empty()) return sets;
  try {
    xgboost::ParseInteractionConstraint(text, &sets);
  } catch (dmlc::Error const& error) {
    Fail("Failed to parse feature interaction constraint ", text, ": ", error.what());
  }
  return sets;
}

Constraints ReadConstraints(TrainParam const& param, xgboost::MetaInfo const& info) {
  return WithEveryField<Constraints>(
      Set<&Constraints::monotone>(param.monotone_constraints),
      Set<&Constraints::limits_interactions>(!param.interaction_constraints.empty()),
      Set<&Constraints::interactions>(ParseInteractions(param.interaction_constraints)),
      Set<&Constraints::feature_weights>(info.feature_weights.ConstHostVector()));
}

SplitParams ReadSplitParams(TrainParam const& param, bool vector_leaves) {
  return WithEveryField<SplitParams>(
      Set<&SplitParams::lambda>(param.reg_lambda), Set<&SplitParams::alpha>(param.reg_alpha),
      Set<&SplitParams::gamma>(param.min_split_loss),
      Set<&SplitParams::min_child_weight>(param.min_child_weight),
      Set<&SplitParams::max_delta_step>(param.max_delta_step),
      Set<&SplitParams::max_depth>(param.max_depth),
      Set<&SplitParams::max_cat_to_onehot>(param.max_cat_to_onehot),
      Set<&SplitParams::max_cat_threshold>(static_cast<std::uint32_t>(param.max_cat_threshold)),
      Set<&SplitParams::colsample_bytree>(param.colsample_bytree),
      Set<&SplitParams::colsample_bylevel>(param.colsample_bylevel),
      Set<&SplitParams::colsample_bynode>(param.colsample_bynode),
      Set<&SplitParams::vector_leaves>(vector_leaves),
      Set<&SplitParams::rules>(release::kTreeRules));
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
  auto const sampling = param.sampling_method == TrainParam::kUniform ? RowSampling::kUniform
                                                                      : RowSampling::kGradientBased;
  return WithEveryField<TreeParams>(
      Set<&TreeParams::split>(ReadSplitParams(param, vector_leaves)),
      Set<&TreeParams::constraints>(ReadConstraints(param, info)),
      Set<&TreeParams::learning_rate>(param.learning_rate),
      Set<&TreeParams::max_leaves>(param.max_leaves),
      Set<&TreeParams::lossguide>(param.grow_policy == TrainParam::kLossGuide),
      Set<&TreeParams::subsample>(param.subsample), Set<&TreeParams::sampling>(sampling),
      Set<&TreeParams::multi_projection_ratio>(release::ProjectionRatio(param)),
      Set<&TreeParams::max_stored_histograms>(release::MaxCachedHistograms(hist_param)),
      Set<&TreeParams::max_histogram_bytes>(SIZE_MAX),  // `TreeBuilder` may lower it.
      Set<&TreeParams::compare_ranks>(hist_param.debug_synchronize));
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

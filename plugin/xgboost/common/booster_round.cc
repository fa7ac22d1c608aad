// XGBoost's side of a round: checks the request, hands it to `api::Round`, and commits the trees.
#include <optional>
#include <utility>

#include "api/collective_call.h"
#include "api/round.h"
#include "runtime/error.h"
#include "src/data/cat_container.h"
#include "xgboost/common/booster_base.h"
#include "xgboost/common/model_view.h"
#include "xgboost/common/objective_wrapper.h"
#include "xgboost/common/reg_tree.h"
#include "xgboost/common/tree_params.h"

namespace shardwood::adapter {

using xgboost::Json;

bool BoosterBase::BoostOnShards(DMatrix* matrix, xgboost::GradientContainer const& gradients,
                                xgboost::ObjFunction const* objective) {
  auto deferred = std::exchange(state_->deferred, {});
  if (deferred.host_gradients != &gradients.gpair) deferred = {};
  if (state_->LeavesToXGBoost(matrix->Info().num_row_)) return false;
  if (!state_->grows_on_shards) {
    if (state_->active && state_->Current().bootstrap &&
        updaters_.front()->Name() != std::string{kUpdaterName}) {
      Fail("bootstrap needs the updater ", kUpdaterName, ", not ", updaters_.front()->Name(), ".");
    }
    return false;
  }
  if (!LinkOfObjective(objective)) {
    state_->WarnOfUnknown("objective", NameOfObjective(*objective));
  }
  api::GivenGradients given{.arrays = deferred.arrays ? &*deferred.arrays : nullptr};
  if (!deferred.objective && !deferred.arrays) given = ViewOf(gradients);

  xgboost::gbm::TreesOneIter trees;
  std::optional<api::Round> round;
  api::RunOptimistically([&](Communicator& comm) {
    CheckGradientKind(gradients);
    AdoptCategories(matrix);
    round.emplace(
        comm, &*booster_,
        api::RoundRequest{.matrix = ViewOf(matrix->Info()),
                          .rows = Source(matrix),
                          .model = TreeModelView{model_},
                          .objective = deferred.objective,
                          .gradients = given,
                          .training_weights = TrainingWeights(),
                          .has_dropout = dparam_.HasDropout(),
                          .trees = RequestTrees(matrix->Info(), &trees),
                          .rounds_so_far = BoostedRounds(),
                          .describe_settings = [&] { return DescribeSettings(objective); }});
  });
  CommitModel(std::move(trees));
  round->Commit(BoostedRounds() - 1, static_cast<int>(model_.trees.size()));
  return true;
}

api::TreeRequest BoosterBase::RequestTrees(xgboost::MetaInfo const& info,
                                           xgboost::gbm::TreesOneIter* trees) const {
  auto const& shape = release::ShapeOf(model_);
  api::TreeRequest request{
      .params = ReadTreeParams(tree_param_, hist_param_, info, shape.IsVectorLeaf()),
      .n_groups = shape.IsVectorLeaf() ? 1 : shape.OutputLength(),
      .n_parallel = static_cast<std::size_t>(model_.param.num_parallel_tree),
      .key = RoundKey()};
  request.params.learning_rate /= static_cast<float>(request.n_parallel);
  trees->resize(request.n_groups);
  for (auto& group : *trees) group.resize(request.n_parallel);
  request.write = [this, trees, &shape, learning_rate = request.params.learning_rate](
                      std::size_t group, std::size_t index, Tree const& tree) {
    auto& out = (*trees)[group][index];
    out = std::make_unique<xgboost::RegTree>(shape.LeafLength(), shape.num_feature);
    WriteTree(tree, learning_rate, ctx_, out.get());
  };
  return request;
}

Facts BoosterBase::DescribeSettings(xgboost::ObjFunction const* objective) {
  if (!own_settings_) own_settings_ = DescribeOwnSettings();
  // The objective and the seed are the learner's, and may change without the booster's knowing.
  Json config{xgboost::Object{}};
  objective->SaveConfig(&config);
  Facts facts{{"objective", Json::Dump(config)}, {"seed", std::to_string(ctx_->seed)}};
  facts.Add(*own_settings_);
  return facts;
}

Facts BoosterBase::DescribeOwnSettings() const {
  Facts facts{{"num_parallel_tree", std::to_string(model_.param.num_parallel_tree)}};
  for (auto const& group : {tree_param_.__DICT__(), dparam_.__DICT__(), hist_param_.__DICT__()}) {
    for (auto const& [name, value] : group) facts.Add(name, value);
  }
  Json names{xgboost::Object{}};
  model_.Cats()->Save(&names);
  facts.Add("hash of the category names",
            std::to_string(std::hash<std::string>{}(Json::Dump(names))));
  return facts;
}

void BoosterBase::CheckGradientKind(xgboost::GradientContainer const& gradients) const {
  if (!gradients.HasValueGrad()) return;
  if (!release::ShapeOf(model_).IsVectorLeaf()) {
    Fail(
        "Reduced gradient must be used with vector leaf trees, which need "
        "multi_strategy=multi_output_tree.");
  }
  if (tree_param_.HasMonotone()) {
    Fail("Monotonic constraints are not supported with reduced gradients.");
  }
}

void BoosterBase::AdoptCategories(DMatrix const* matrix) {
  auto const& categories = *matrix->Cats();
  if (model_.Cats()->Empty() && !categories.Empty()) {
    model_.Cats()->Copy(ctx_, categories);
    model_.Cats()->Sort(ctx_);
    own_settings_.reset();
  } else if (model_.Cats()->NumCatsTotal() != categories.NumCatsTotal()) {
    Fail("A new dataset with different categorical features is used for training an existing ",
         "model: it has ", categories.NumCatsTotal(), " categories, and the model has ",
         model_.Cats()->NumCatsTotal(), ".",
         categories.Empty() || model_.Cats()->Empty()
             ? ""
             : " To match fewer categories to the model's by name, build the matrix with "
               "feature_types=booster.get_categories().");
  }
}

}  // namespace shardwood::adapter

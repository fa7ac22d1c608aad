// One round of boosting, from the gradients to the trees in the model.
#include <algorithm>
#include <future>
#include <optional>
#include <utility>

#include "collective/world.h"
#include "host/booster.h"
#include "host/world.h"
#include "runtime/error.h"
#include "runtime/worker.h"
#include "src/data/cat_container.h"

namespace shardwood::host {

using xgboost::Json;

void ShardBooster::DoBoost(DMatrix* matrix, xgboost::GradientContainer* host_gradients,
                           Predictions* cached, xgboost::ObjFunction const* host_objective) {
  if (!session_->grows_on_shards) {
    if (session_->active && session_->Current().bootstrap &&
        updaters_.front()->Name() != std::string{kUpdaterName}) {
      Fail("bootstrap needs the updater ", kUpdaterName, ", not ", updaters_.front()->Name(), ".");
    }
    // Stock adds the new trees to `cached`, which our predictor may have left at another round.
    Predictions scratch;
    return GBTree::DoBoost(matrix, host_gradients, session_->active ? &scratch : cached,
                           host_objective);
  }
  auto deferred = std::exchange(session_->deferred, {});
  if (deferred.host_gradients != &host_gradients->gpair) deferred.objective = nullptr;

  RoundLog log;
  std::optional<Lease> lease;
  Round round;
  Together([&] {
    CheckGradientKind(*host_gradients);
    AdoptCategories(matrix);
    lease.emplace(session_->Limits(), session_->Where(), session_->FootprintOf(matrix->Info()),
                  matrix->Info());
    auto const grow = [&] {
      return GrowRound(*lease, matrix, *host_gradients, deferred.objective.get(), &log);
    };
    if (World::Current() != nullptr) {
      World::Current()->Agree(Facts(matrix, host_objective));
    } else if (std::exchange(trained_version_, 0) == lease->Matrix()->CurrentFields().version) {
      round = GrowUnlessFieldsChanged(*lease, matrix->Info(), grow);
    }
    if (!round.trees.empty()) return;
    (void)lease->FreshFields();
    round = grow();
  });
  log.Print(BoostedRounds(), *lease->Rows());
  CommitModel(std::move(round.trees));
  if (round.margins != nullptr) round.margins->n_trees = static_cast<int>(model_.trees.size());
  if (deferred.objective) deferred.objective->CommitRound();
  trained_version_ = lease->Matrix()->CurrentFields().version;
}

std::map<std::string, std::string> ShardBooster::Facts(
    DMatrix* matrix, xgboost::ObjFunction const* objective) const {
  auto facts = tree_param_.__DICT__();
  facts.merge(dparam_.__DICT__());
  facts.merge(model_.param.__DICT__());
  Json config{xgboost::Object{}};
  objective->SaveConfig(&config);
  Json::Dump(config, &facts["objective"]);
  updater_->SaveConfig(&(config = xgboost::Object{}));
  Json::Dump(config, &facts["updater"]);
  model_.Cats()->Save(&(config = xgboost::Object{}));
  facts["hash of the category names"] =
      std::to_string(std::hash<std::string>{}(Json::Dump(config)));
  auto const intercepts = model_.learner_model_param->BaseScore(xgboost::DeviceOrd::CPU());
  for (auto const score : intercepts.Values()) facts["base_score"] += std::to_string(score) + " ";
  facts["rounds so far"] = std::to_string(BoostedRounds());
  facts["seed"] = std::to_string(ctx_->seed);
  facts["outputs"] = std::to_string(model_.learner_model_param->OutputLength());
  facts["bootstrap"] = std::to_string(session_->Current().bootstrap ? 1 : 0);
  facts["max_gpu_memory"] = std::to_string(session_->Current().placement.max_gpu_memory);
  for (auto const flag : Source(matrix).Categorical())
    facts["feature_types"] += flag != 0 ? 'c' : 'q';
  return facts;
}

void ShardBooster::CheckGradientKind(xgboost::GradientContainer const& gradients) const {
  if (!gradients.HasValueGrad()) return;
  if (!model_.learner_model_param->IsVectorLeaf()) {
    Fail("Reduced gradient must be used with vector leaf trees: set multi_strategy.");
  }
  if (tree_param_.HasMonotone()) {
    Fail("Monotonic constraints are not supported with reduced gradients.");
  }
}

void ShardBooster::AdoptCategories(DMatrix const* matrix) {
  auto const& categories = *matrix->Cats();
  if (model_.Cats()->Empty() && !categories.Empty()) {
    model_.Cats()->Copy(ctx_, categories);
    model_.Cats()->Sort(ctx_);
  } else if (model_.Cats()->NumCatsTotal() != categories.NumCatsTotal()) {
    Fail("A new dataset with different categorical features is used for training an existing ",
         "model: it has ", categories.NumCatsTotal(), " categories, and the model has ",
         model_.Cats()->NumCatsTotal(), ".");
  }
}

ShardBooster::Round ShardBooster::GrowUnlessFieldsChanged(Lease const& lease,
                                                          xgboost::MetaInfo const& info,
                                                          std::function<Round()> const& grow) {
  constexpr std::size_t kLargeRows = 100'000;
  auto const& fields = lease.Matrix()->CurrentFields();
  if (!lease.Rows()->Devices().IsGpu() || info.num_row_ < kLargeRows || fields.version == 0)
    return {};
  auto limits = CurrentLimits();
  // The threads that feed the GPUs must not be crowded out.
  limits.threads = std::max(1, limits.threads - lease.Rows()->Devices().Size() - 1);
  FieldHashes hashes;
  auto hashing = PostTo(Device::Cpu(), [&, host = FieldsOf(info)] {
    LimitScope const scope{limits};
    hashes = FieldHashes::Of(host);
  });
  try {
    auto round = grow();
    hashing.get();
    return hashes == fields.hashes ? std::move(round) : Round{};
  } catch (...) {
    if (hashing.valid()) hashing.wait();
    if (hashes == fields.hashes) throw;
    return {};
  }
}

ShardBooster::Round ShardBooster::GrowRound(Lease const& lease, DMatrix* matrix,
                                            xgboost::GradientContainer const& host_gradients,
                                            Objective* objective, RoundLog* log) {
  auto const& fields = lease.Matrix()->CurrentFields();
  auto const& shape = *model_.learner_model_param;
  CheckTrainable(fields);
  auto const source = Source(matrix);
  log->EndPhase("shards", *lease.Rows());

  Round round;
  if (objective != nullptr || margins_.Has(lease.Matrix())) {
    auto const* weights = objective != nullptr ? TrainingWeights() : model_.TreeWeights();
    auto& margins = margins_.UpToDate(lease, source, model_, weights, *predictor_);
    // Dropout settles the new trees' weights only when they are committed.
    if (weights == nullptr && !dparam_.HasDropout()) round.margins = &margins;
    if (objective != nullptr) {
      gradients_.values = {};
      gradients_.splits.Reserve(lease.Rows(), 1, shape.OutputLength());
      objective->Gradient(fields, *margins.values, RoundKey(), &gradients_.splits);
    }
  }
  if (objective == nullptr) Upload(host_gradients, lease.Rows(), &gradients_);
  log->EndPhase("gradients", *lease.Rows());
  auto const& bins = lease.Matrix()->Bins(source, tree_param_.max_bin);
  log->EndPhase("bins", *lease.Rows());

  if (round.margins != nullptr) round.margins->n_trees = -1;
  round.trees.resize(shape.IsVectorLeaf() ? 1 : shape.OutputLength());
  TreeOrder order{.learning_rate = tree_param_.learning_rate /
                                   static_cast<float>(model_.param.num_parallel_tree),
                  .key = RoundKey(),
                  .margins = round.margins != nullptr ? round.margins->values.get() : nullptr};
  for (std::size_t output = 0; output < round.trees.size(); ++output) {
    order.trees.push_back(InitNewTrees(output, &round.trees[output]));
  }
  updater_->Grow(tree_param_, matrix->Info(), bins, fields, gradients_, order);
  log->EndPhase("trees", *lease.Rows());
  return round;
}

}  // namespace shardwood::host

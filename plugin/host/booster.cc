// The "gbtree" booster that knows `shard_hist`. For any other tree method it is stock's.
//
// `tree_method` is a closed enum, so this class takes over the registered factory. Stock sees
// "hist", and its configuration gains only a `shard_param` object, which stock ignores.
#include <xgboost/gbm.h>
#include <xgboost/objective.h>

#include <algorithm>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "collective/world.h"
#include "host/dmatrix.h"
#include "host/margins.h"
#include "host/predictor.h"
#include "host/round_log.h"
#include "host/session.h"
#include "host/updater.h"
#include "host/world.h"
#include "runtime/error.h"
#include "runtime/worker.h"
#include "src/data/cat_container.h"
#include "src/gbm/gbtree.h"

namespace shardwood::host {
namespace {

using xgboost::bst_layer_t;
using xgboost::DMatrix;
using xgboost::Json;
using xgboost::PredictionCacheEntry;
using xgboost::gbm::GBTree;
using xgboost::gbm::TreesOneIter;
using Values = xgboost::HostDeviceVector<float>;

constexpr char const* kStockUpdater = "grow_quantile_histmaker";

class ShardBooster final : public GBTree {
 public:
  ShardBooster(xgboost::LearnerModelParam const* shape, xgboost::Context const* ctx)
      : GBTree{shape, ctx}, session_{Session::Start(ctx)} {
    session_->shape = shape;
  }

  ~ShardBooster() override {
    if (predictor_ == nullptr) return;
    Deactivate();
    TrimDevices();
  }

  void Configure(xgboost::Args const& args) override {
    if (std::exchange(was_loaded_, false) && session_->active) session_->param.ShrinkToFit();
    session_->param.Update(args);
    auto const stock_args = TakeOwnNames(args);
    if (!session_->active && predictor_ != nullptr) Deactivate();
    if (session_->active) session_->Apply();

    auto const n_trees = model_.trees.size();
    GBTree::Configure(stock_args);
    session_->grows_on_shards = session_->active && !specified_updater_ &&
                                tparam_.process_type == xgboost::TreeProcessType::kDefault;
    if (!session_->active) return;
    session_->max_bin = tree_param_.max_bin;
    if (predictor_ == nullptr) Activate();
    if (session_->grows_on_shards) {
      // Stock's updater never runs, but it keeps the `hist` parameters in the configuration.
      Json hist_config{xgboost::Object{}};
      updaters_.front()->SaveConfig(&hist_config);
      updater_->LoadConfig(hist_config);
    }
    if (model_.trees.size() != n_trees) {  // They have moved to the queue of trees to update.
      margins_.Clear();
      predictor_->ForgetModel();
      if (gpu_predictor_) gpu_predictor_ = MakePredictor(ctx_);
    }
  }

  void SaveConfig(Json* out) const override {
    GBTree::SaveConfig(out);
    if (!session_->active) return;
    (*out)["shard_param"] = session_->param.ToJson();
    for (auto& updater : xgboost::get<xgboost::Array>((*out)["updater"])) {
      auto& name = xgboost::get<xgboost::String>(updater["name"]);
      if (name == kUpdaterName) name = kStockUpdater;  // Stock must be able to load this.
    }
  }

  void LoadConfig(Json const& in) override {
    GBTree::LoadConfig(in);
    auto const& config = xgboost::get<xgboost::Object const>(in);
    auto const stored = config.find("shard_param");
    session_->active = stored != config.end();
    if (session_->active) session_->param.FromJson(stored->second);
    was_loaded_ = true;
  }

  void PredictBatch(DMatrix* matrix, PredictionCacheEntry* out, bool training, bst_layer_t begin,
                    bst_layer_t end) override {
    if (!session_->active) return GBTree::PredictBatch(matrix, out, training, begin, end);
    CheckRange(begin, end);
    if (training) {
      ctx_->Rng().seed(static_cast<std::uint32_t>(RoundKey().For(Purpose::kDropout).Bits()));
      dropped_weights_ = DropTrees(true);
    }
    auto const* weights = training ? TrainingWeights() : model_.TreeWeights();
    auto* const call = DirectCall::Current();
    if (call != nullptr && training && session_->grows_on_shards) return LeaveEmpty(out);

    auto const& info = matrix->Info();
    bool const stays = call != nullptr && !training;
    bool const whole_model = begin == 0 && (end == 0 || end == BoostedRounds());
    if (!whole_model || !(stays || training || margins_.Has(ShardsOf(info)))) {
      return PredictOnce(matrix, out, begin, end, weights);
    }
    auto const predict = [&] {
      auto const lease = session_->Open(info);
      (void)lease.FreshFields();
      auto const& margins = margins_.UpToDate(lease, Source(matrix), model_, weights, *predictor_);
      if (stays) {
        call->predictions = margins.values;
        return LeaveEmpty(out);
      }
      out->version = 0;
      out->predictions.Resize(info.num_row_ * margins.values->Width());
      margins.values->Download(out->predictions.HostVector());
    };
    stays ? Together(predict) : predict();
  }

  void InplacePredict(std::shared_ptr<DMatrix> proxy, float missing, PredictionCacheEntry* out,
                      bst_layer_t begin, bst_layer_t end) const override {
    if (!session_->active) return GBTree::InplacePredict(proxy, missing, out, begin, end);
    CheckRange(begin, end);
    auto const [first_tree, last_tree] = xgboost::gbm::detail::LayerToTree(model_, begin, end);
    if (!predictor_->InplacePredict(proxy, model_, missing, out, first_tree, last_tree)) {
      Fail("shard_predictor cannot read this kind of input in place. Put it in a DMatrix.");
    }
  }

  void PredictLeaf(DMatrix* matrix, Values* out, bst_layer_t begin, bst_layer_t end,
                   bool strict_shape) override {
    CheckRange(begin, end);
    GBTree::PredictLeaf(matrix, out, begin, end, strict_shape);
  }

  void PredictContribution(DMatrix* matrix, Values* out, bst_layer_t begin, bst_layer_t end,
                           bool approximate) override {
    CheckRange(begin, end);
    GBTree::PredictContribution(matrix, out, begin, end, approximate);
  }

  void PredictInteractionContributions(DMatrix* matrix, Values* out, bst_layer_t begin,
                                       bst_layer_t end, bool approximate) override {
    CheckRange(begin, end);
    GBTree::PredictInteractionContributions(matrix, out, begin, end, approximate);
  }

  void DoBoost(DMatrix* matrix, xgboost::GradientContainer* host_gradients,
               PredictionCacheEntry* cached, xgboost::ObjFunction const* host_objective) override {
    if (!session_->grows_on_shards) {
      if (session_->active && session_->Current().bootstrap &&
          updaters_.front()->Name() != std::string{kUpdaterName}) {
        Fail("bootstrap needs the updater ", kUpdaterName, ", not ", updaters_.front()->Name(),
             ".");
      }
      // Stock adds the new trees to `cached`, which our predictor may have left at another round.
      PredictionCacheEntry scratch;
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

 private:
  /// A round that is not in the model yet.
  struct Round {
    TreesOneIter trees;
    Margins* margins = nullptr;  ///< If set, they hold `trees`, and are void until those are in.
  };

  /// Notes whether `args` turn the plugin on or off, and returns them as stock understands them.
  xgboost::Args TakeOwnNames(xgboost::Args args) {
    for (auto& [name, value] : args) {
      if (name != "tree_method") continue;
      session_->active = value == "shard_hist";
      if (session_->active) value = "hist";
    }
    for (auto const& [name, value] : args) {
      if (name == "updater" && value.find(kUpdaterName) != std::string::npos)
        session_->active = true;
    }
    std::erase(args, std::pair<std::string, std::string>{"updater", kUpdaterName});
    return args;
  }

  void Activate() {
    auto predictor = MakePredictor(ctx_);
    predictor_ = predictor.get();
    cpu_predictor_ = std::move(predictor);
    if (gpu_predictor_) gpu_predictor_ = MakePredictor(ctx_);
    updater_ = std::make_unique<ShardUpdater>(ctx_);
  }

  /// Stock's `Configure` makes its own predictors again.
  void Deactivate() {
    predictor_ = nullptr;
    cpu_predictor_.reset();
    gpu_predictor_.reset();
    updater_.reset();
    margins_.Clear();
    gradients_ = {};
  }

  [[nodiscard]] RandomKey RoundKey() const {
    return RandomKey::ForRound(ctx_->seed, BoostedRounds());
  }

  [[nodiscard]] DMatrixSource Source(DMatrix* matrix) const {
    return {ctx_, matrix, model_.Cats()};
  }

  [[nodiscard]] std::vector<float> const* TrainingWeights() const {
    return dropped_weights_.empty() ? model_.TreeWeights() : &dropped_weights_;
  }

  /// Stock would index its tables with a negative or too large a round.
  void CheckRange(bst_layer_t begin, bst_layer_t end) const {
    if (!session_->active ||
        (0 <= begin && begin <= (end == 0 ? BoostedRounds() : end) && end <= BoostedRounds()))
      return;
    Fail("Out of range for tree layers: iteration_range is (", begin, ", ", end,
         "), and the model has ", BoostedRounds(), " rounds.");
  }

  static void LeaveEmpty(PredictionCacheEntry* out) {
    out->version = 0;
    out->predictions.Resize(0);
  }

  /// For a matrix that is only predicted. Its rows pass through the devices and do not stay.
  void PredictOnce(DMatrix* matrix, PredictionCacheEntry* out, bst_layer_t begin, bst_layer_t end,
                   std::vector<float> const* weights) const {
    (void)session_->Open(matrix->Info());
    // Stock's cache would miss a change of the base margins.
    bool const cacheable = matrix->Info().base_margin_.Empty();
    if (!cacheable) out->version = 0;
    PredictBatchImpl(matrix, out, false, begin, end, weights);
    if (!cacheable) out->version = 0;
  }

  /// What must be the same on all workers of a round.
  [[nodiscard]] std::map<std::string, std::string> Facts(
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

  void CheckGradientKind(xgboost::GradientContainer const& gradients) const {
    if (!gradients.HasValueGrad()) return;
    if (!model_.learner_model_param->IsVectorLeaf()) {
      Fail("Reduced gradient must be used with vector leaf trees: set multi_strategy.");
    }
    if (tree_param_.HasMonotone()) {
      Fail("Monotonic constraints are not supported with reduced gradients.");
    }
  }

  void AdoptCategories(DMatrix const* matrix) {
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

  /// Hashing large fields takes as long as a GPU's round, so it runs beside one that assumes that
  /// nothing has changed. Returns no trees if that was wrong, or is not worth trying.
  template <typename Grow>
  static Round GrowUnlessFieldsChanged(Lease const& lease, xgboost::MetaInfo const& info,
                                       Grow const& grow) {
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

  Round GrowRound(Lease const& lease, DMatrix* matrix,
                  xgboost::GradientContainer const& host_gradients, Objective* objective,
                  RoundLog* log) {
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

  std::shared_ptr<Session> session_;
  ShardPredictor* predictor_ = nullptr;  ///< Owned by `cpu_predictor_`. Null while not active.
  std::unique_ptr<ShardUpdater> updater_;
  MarginCache margins_;
  RoundGradients gradients_;
  std::vector<float> dropped_weights_;  ///< This round's, with 0 for each tree that is dropped.
  std::uint64_t trained_version_ = 0;   ///< Of the fields, if the last round succeeded.
  bool was_loaded_ = false;
};

[[maybe_unused]] auto const& kRegistration =
    dmlc::Registry<xgboost::GradientBoosterReg>::Get()->__REGISTER_OR_GET__("gbtree").set_body(
        [](xgboost::LearnerModelParam const* shape, xgboost::Context const* ctx) {
          return new ShardBooster{shape, ctx};
        });

}  // namespace
}  // namespace shardwood::host

// `shard_predictor`: XGBoost's predictor interface on top of the engine's jobs.
#include "host/predictor.h"

#include <mutex>
#include <utility>

#include "host/dmatrix.h"
#include "host/gpu_arrays.h"
#include "host/host_arrays.h"
#include "host/model_reader.h"
#include "host/resolution.h"
#include "host/session.h"
#include "predict/stream.h"
#include "runtime/error.h"
#include "src/gbm/gbtree_model.h"
#include "src/tree/sample_position.h"
#include "src/tree/tree_view.h"

namespace shardwood::host {
namespace {

using xgboost::bst_tree_t;
using xgboost::DMatrix;
using xgboost::PredictionCacheEntry;
using xgboost::gbm::GBTreeModel;
using Floats = xgboost::HostDeviceVector<float>;

/// In XGBoost's interface, an end of 0 stands for the whole model.
int EndOrAll(GBTreeModel const& model, bst_tree_t end) {
  auto const n_trees = static_cast<int>(model.trees.size());
  return end == 0 ? n_trees : std::min(end, n_trees);
}

class Predictor final : public ShardPredictor {
 public:
  explicit Predictor(xgboost::Context const* ctx)
      : ShardPredictor{ctx}, session_{Session::Join(ctx)} {}

  void Configure(xgboost::Args const& args) override {
    if (session_->active) return;
    session_->param.Update(args);
    session_->Apply();
  }

  void ForgetModel() override {
    std::scoped_lock const lock{mutex_};
    cached_.reset();
  }

  void AddTrees(GBTreeModel const& model, int begin, int end, std::vector<float> const* weights,
                RawMatrix const& rows, Column<float>* margins) const override {
    auto const forest = Read(model);
    CheckResolves(rows.Resolution(), model, begin, end);
    auto const& layout = *rows.Rows();
    auto const job = forest->Margins(RangeOf(model, begin, end, weights), layout.Rows());
    layout.Devices().Run([&](int rank, Device& device) {
      if (layout.RowsOn(rank) == 0) return;
      job.prepare(device)(rows.On(rank), margins->On(rank));
      predict::CountRows(device, layout.RowsOn(rank));
    });
  }

  void PredictBatch(DMatrix* matrix, PredictionCacheEntry* out, GBTreeModel const& model,
                    bst_tree_t begin, bst_tree_t end,
                    std::vector<float> const* weights) const override {
    LimitScope const limits{session_->Limits()};
    auto const forest = Read(model);
    auto const range = RangeOf(model, begin, EndOrAll(model, end),
                               weights != nullptr ? weights : model.TreeWeights());
    // A failure leaves some rows with more trees than others.
    auto const version = std::exchange(out->version, 0);
    Run(forest->Margins(range, matrix->Info().num_row_), matrix, model, &out->predictions);
    out->version = version;
  }

  bool InplacePredict(std::shared_ptr<DMatrix> proxy, GBTreeModel const& model, float missing,
                      PredictionCacheEntry* out, bst_tree_t begin, bst_tree_t end) const override {
    LimitScope const limits{session_->Limits()};
    auto const& info = proxy->Info();
    if (info.num_col_ != model.learner_model_param->num_feature) {
      Fail("Number of columns in data must equal to the trained model: the data has ",
           info.num_col_, ", and the model ", model.learner_model_param->num_feature, ".");
    }
    auto const forest = Read(model);
    auto const range = RangeOf(model, begin, EndOrAll(model, end), model.TreeWeights());
    auto const job = forest->Margins(range, info.num_row_);
    if (auto* const arrays = dynamic_cast<GpuArrays*>(proxy.get())) {
      predict::PredictResident(job, session_->Where(), arrays->For(model));
      return true;
    }
    InitOutPredictions(info, &out->predictions, model);
    return StreamHostArray(ctx_, *proxy, missing, *model.Cats(),
                           Open(job, info, &out->predictions));
  }

  void PredictLeaf(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                   bst_tree_t end) const override {
    LimitScope const limits{session_->Limits()};
    auto const forest = Read(model);
    Run(forest->LeafIds(EndOrAll(model, end)), matrix, model, out);
  }

  /// Only stock updaters find leaves on the host, so this stays there.
  void PredictFromLeafIds(
      xgboost::common::Span<xgboost::HostDeviceVector<xgboost::bst_node_t> const> leaf_ids,
      xgboost::common::Span<xgboost::RegTree const*> trees,
      xgboost::linalg::MatrixView<float> margins) const override {
    LimitScope const limits{session_->Limits()};
    if (!margins.Device().IsCPU()) {
      Fail("With a stock updater, shard_predictor needs XGBoost's device to be the CPU.");
    }
    CHECK_EQ(leaf_ids.size(), trees.size());
    for (std::size_t index = 0; index < trees.size(); ++index) {
      auto const& ids = leaf_ids[index].ConstHostVector();
      CHECK_EQ(ids.size(), margins.Shape(0));
      CHECK_EQ(trees[index]->NumTargets(), margins.Shape(1));
      auto const add = [&](auto const& value_of) {
        ParallelFor(ids.size(), 8192, [&](std::size_t row) {
          auto const leaf = xgboost::tree::SamplePosition::Decode(ids[row]);
          for (std::size_t k = 0; k < margins.Shape(1); ++k) margins(row, k) += value_of(leaf, k);
        });
      };
      if (trees[index]->IsMultiTarget()) {
        add([tree = trees[index]->HostMtView()](int leaf, auto k) {
          return tree.LeafValue(leaf)(k);
        });
      } else {
        add([tree = trees[index]->HostScView()](int leaf, auto) { return tree.LeafValue(leaf); });
      }
    }
  }

  void PredictContribution(DMatrix* matrix, Floats* out, GBTreeModel const& model, bst_tree_t end,
                           bool approximate, int condition, unsigned) const override {
    if (condition != 0) Fail("shard_predictor has no conditioned contributions, like XGBoost.");
    Explain(matrix, out, model, end, approximate, false);
  }

  void PredictInteractionContributions(DMatrix* matrix, Floats* out, GBTreeModel const& model,
                                       bst_tree_t end, bool approximate) const override {
    Explain(matrix, out, model, end, approximate, true);
  }

 private:
  void Explain(DMatrix* matrix, Floats* out, GBTreeModel const& model, bst_tree_t end,
               bool approximate, bool interactions) const {
    LimitScope const limits{session_->Limits()};
    auto const forest = Read(model);
    auto const range = RangeOf(model, 0, EndOrAll(model, end), model.TreeWeights());
    Floats starts;
    InitOutPredictions(matrix->Info(), &starts, model);
    auto const job =
        approximate ? forest->RoughShap(range, interactions) : forest->Shap(range, interactions);
    Run(job, matrix, model, out);

    auto const expectations = forest->Expectations(range);
    auto const size = job.width / expectations.size();
    auto const& start = starts.ConstHostVector();
    auto& values = out->HostVector();
    ParallelFor(start.size(), 8192, [&](std::size_t i) {
      values[(i + 1) * size - 1] =
          static_cast<float>(start[i] + expectations[i % expectations.size()]);
    });
  }

  /// All of `model`, so that a call beside this one finds nothing left to append.
  std::shared_ptr<predict::Model const> Read(GBTreeModel const& model) const {
    auto const& shape = *model.learner_model_param;
    std::scoped_lock const lock{mutex_};
    // Only a booster says when its model changes.
    if (!session_->active || cached_ == nullptr ||
        cached_->Trees().trees.size() > model.trees.size() ||
        cached_->Trees().n_features != shape.num_feature ||
        cached_->Trees().n_outputs != shape.OutputLength()) {
      cached_ = std::make_shared<predict::Model>(shape.num_feature, shape.OutputLength());
    }
    auto forest = std::move(cached_);  // A failure must not leave half a tree in the cache.
    ReadNewTrees(model, forest.get());
    return cached_ = forest;
  }

  predict::Stream Open(predict::Job const& job, xgboost::MetaInfo const& info, Floats* out) const {
    if (job.adds) CHECK_EQ(out->Size(), info.num_row_ * job.width);
    out->HostVector().resize(info.num_row_ * job.width);
    return {job, predict::PlaceHostRows(session_->Where(), job, info.num_row_, info.num_col_),
            info.num_col_, out->HostPointer()};
  }

  void Run(predict::Job const& job, DMatrix* matrix, GBTreeModel const& model, Floats* out) const {
    DMatrixSource const source{ctx_, matrix, model.Cats()};
    CheckResolves(source.Resolution(), model, 0, EndOrAll(model, 0));
    auto const stream = Open(job, matrix->Info(), out);
    if (job.width > 0) source.ForEachPage([&](HostPage const& page) { stream.Run(page); });
  }

  std::shared_ptr<Session> session_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<predict::Model> cached_;
};

XGBOOST_REGISTER_PREDICTOR(ShardPredictor, "shard_predictor")
    .describe("Predicts on any number of GPUs or on the CPU, with the same results.")
    .set_body([](xgboost::Context const* ctx) { return new Predictor{ctx}; });

}  // namespace

std::unique_ptr<ShardPredictor> MakePredictor(xgboost::Context const* ctx) {
  return std::make_unique<Predictor>(ctx);
}

}  // namespace shardwood::host

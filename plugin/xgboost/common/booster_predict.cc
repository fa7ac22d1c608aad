// The booster's predictions: turns XGBoost's rounds, matrices and vectors into those of `api/`.
#include <algorithm>
#include <utility>

#include "runtime/error.h"
#include "xgboost/common/booster_base.h"
#include "xgboost/common/gpu_arrays.h"
#include "xgboost/common/host_arrays.h"
#include "xgboost/common/model_view.h"
#include "xgboost/common/no_host_gradients.h"
#include "xgboost/common/sharded_dmatrix.h"

namespace shardwood::adapter {

void BoosterBase::PredictMargins(DMatrix* matrix, Floats* out, bool training, Layer begin,
                                 Layer end) {
  auto trees = TreesOf(begin, end);
  if (training) {
    ctx_->Rng().seed(static_cast<std::uint32_t>(RoundKey().For(Purpose::kDropout).Bits()));
    dropped_weights_ = DropTrees(true);
    trees.weights = TrainingWeights();
  } else {
    CheckQuantileCuts(matrix, trees);
  }
  auto const open_rows = [&] { return std::make_unique<DMatrixSource>(Source(matrix)); };
  booster_->PredictMargins(ViewOf(matrix->Info()), open_rows, TreeModelView{model_}, trees,
                           training, &out->HostVector());
  if (training && state_->GrowsOnShards(matrix->Info().num_row_)) {
    HideOutputs(release::ShapeOf(model_));
  }
}

void BoosterBase::PredictInPlace(DMatrix const& proxy, float missing, Floats* out, Layer begin,
                                 Layer end) const {
  if (auto const* const arrays = dynamic_cast<GpuArrays const*>(&proxy)) {
    PredictOnGpu(arrays->RecodedFor(model_), begin, end);
  } else if (!PredictHostArray(booster_->GetPredictor(), model_, TreesOf(begin, end), proxy,
                               missing, &out->HostVector())) {
    Fail("Shardwood cannot read this kind of input in place. Put it in a DMatrix.");
  }
}

void BoosterBase::PredictTable(Table const& rows, Layer begin, Layer end,
                               std::vector<float>* out) const {
  auto const feed = [&](predict::HostRowPipeline const& pipeline) { pipeline.Run(rows); };
  booster_->GetPredictor().PredictInPlace(TreeModelView{model_}, TreesOf(begin, end), {rows.n_rows},
                                          rows.Columns(), feed, out);
}

void BoosterBase::PredictOnGpu(predict::ResidentCall call, Layer begin, Layer end) const {
  booster_->GetPredictor().PredictOnGpu(TreeModelView{model_}, TreesOf(begin, end),
                                        std::move(call));
}

int BoosterBase::PredictLeaves(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                               bool strict_shape) const {
  auto const n_trees = TreesUpTo(begin, end, "leaf");
  auto const has_vector_leaves = [](auto const& tree) { return tree->IsMultiTarget(); };
  if (strict_shape &&
      std::any_of(model_.trees.begin(), model_.trees.begin() + n_trees, has_vector_leaves)) {
    Fail("`strict_shape` cannot arrange the leaves of vector leaf trees. Leave it out.");
  }
  CheckQuantileCuts(matrix, {0, n_trees});
  booster_->GetPredictor().PredictLeaves(TreeModelView{model_}, n_trees, AttractedSource(matrix),
                                         &out->HostVector());
  return n_trees;
}

void BoosterBase::Explain(DMatrix* matrix, Floats* out, Layer begin, Layer end,
                          api::Explanation kind, bool approximate) const {
  auto const n_trees = TreesUpTo(begin, end, "contribution");
  CheckQuantileCuts(matrix, {0, n_trees});
  booster_->GetPredictor().Explain(TreeModelView{model_}, n_trees, AttractedSource(matrix),
                                   FieldsOf(matrix->Info()), kind, approximate, &out->HostVector());
}

void BoosterBase::CheckQuantileCuts(DMatrix* matrix, api::TreeSelection trees) const {
  auto const* const sharded = dynamic_cast<ShardedDMatrix const*>(matrix);
  bool const is_quantile = sharded != nullptr ? sharded->Keeps() == Kept::kQuantiles
                                              : !matrix->PageExists<xgboost::SparsePage>();
  if (!is_quantile || matrix->Info().num_row_ == 0) return;
  auto const open_rows = [&] { return std::make_unique<DMatrixSource>(ctx_, matrix, nullptr); };
  // Without a reference, the result is as approximate as that of `hist`, and scripts rely on
  // getting it. Nor may the accelerator stop a script that was written for XGBoost.
  bool const may_refuse = state_->asked && HasReference(matrix->Info());
  booster_->CutCheck().Check(ShardsOf(matrix->Info()), open_rows, TreeModelView{model_}, trees,
                             may_refuse);
}

DMatrixSource BoosterBase::AttractedSource(DMatrix* matrix) const {
  auto source = Source(matrix);
  if (source.KeptValues() != nullptr) booster_->Attract(ViewOf(matrix->Info()));
  return source;
}

api::TreeSelection BoosterBase::TreesOf(Layer begin, Layer end) const {
  auto const last = end == 0 ? BoostedRounds() : end;
  if (begin < 0 || begin > last || last > BoostedRounds()) {
    Fail("Out of range for tree layers: iteration_range is (", begin, ", ", end,
         "), and the model has ", BoostedRounds(), " rounds.");
  }
  return {model_.iteration_indptr.at(begin), model_.iteration_indptr.at(last),
          model_.TreeWeights()};
}

int BoosterBase::TreesUpTo(Layer begin, Layer end, char const* kind) const {
  auto const trees = TreesOf(begin, end);
  if (trees.begin != 0) {
    Fail("Predict ", kind, " supports only iteration end, but iteration_range starts at ", begin,
         ". Slice the model instead.");
  }
  return trees.end;
}

}  // namespace shardwood::adapter

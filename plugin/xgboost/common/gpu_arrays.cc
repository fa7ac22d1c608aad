#include "xgboost/common/gpu_arrays.h"

#include <xgboost/json.h>
#include <xgboost/learner.h>

#include <memory>

#include "runtime/error.h"
#include "shardwood/predict.h"
#include "src/data/adapter.h"
#include "xgboost/common/array_interface.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/c_api.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/learner.h"
#include "xgboost/common/objective_wrapper.h"

namespace shardwood::adapter {
namespace {

using xgboost::get;
using xgboost::IsA;
using xgboost::Json;

std::int64_t Integer(Json const& value) { return get<xgboost::Integer const>(value); }

void PredictFromCudaArray(xgboost::Learner& learner, Json const& request) {
  if (!ActiveState(learner.Ctx())) {
    Fail("ShardwoodPredictFromCudaArray needs a booster with tree_method=shard_hist.");
  }
  auto const type = Integer(Required(request, "type"));
  if (type != 0 && type != 1) Fail("The prediction type is ", type, ", but must be 0 or 1.");
  auto const arrays = std::make_shared<GpuArrays>();
  auto& call = arrays->call;
  call.link = LinkOfPrediction(learner, type == 1);
  call.rows = ParseTable(Required(request, "data"), "The data");
  auto const& missing = Required(request, "missing");
  call.rows.missing = IsA<xgboost::Integer>(missing) ? static_cast<float>(Integer(missing))
                                                     : get<xgboost::Number const>(missing);
  if (auto const* margins = Optional(request, "base_margin")) {
    call.base_margins = ParseTable(*margins, "base_margin");
  }
  if (auto const* names = Optional(request, "categories")) {
    arrays->categories = get<xgboost::String const>(*names);
  }
  auto const out = ParseTable(Required(request, "out"), "The result");
  call.out = WritableCells(out, call.rows.n_rows, PredictionWidth(call.link, learner.Groups()));
  call.owner = &Device::Gpu(static_cast<int>(Integer(Required(request, "device"))));
  if (!out.blocks.empty()) call.out_cuda_stream = out.blocks.front().cuda_stream;

  // Going through the learner lets XGBoost check the call and pick the trees, as for any other.
  arrays->Info().num_row_ = call.rows.n_rows;
  arrays->Info().num_col_ = call.rows.Columns();
  xgboost::HostDeviceVector<float>* unused = nullptr;
  learner.InplacePredict(arrays, xgboost::PredictionType::kMargin, call.rows.missing, &unused,
                         static_cast<int>(Integer(Required(request, "iteration_begin"))),
                         static_cast<int>(Integer(Required(request, "iteration_end"))));
}

}  // namespace

predict::ResidentCall GpuArrays::RecodedFor(xgboost::gbm::GBTreeModel const& model) const {
  if (categories.empty()) return call;
  xgboost::data::ColumnarAdapter const names{categories};
  auto recoded = call;
  if (auto const n_columns = call.rows.Columns(); names.NumColumns() != n_columns) {
    Fail("The data has ", n_columns, " columns, and its categories ", names.NumColumns(), ".");
  }
  recoded.rows.recoding = RecodingOf(model.Ctx(), names.Cats(), *model.Cats());
  return recoded;
}

XGB_DLL int ShardwoodPredictionWidth(BoosterHandle booster, int output_margin,
                                     bst_ulong* out_width) {
  return Guarded([&] {
    auto const& learner = ConfiguredLearner(booster);
    Deref(out_width) =
        ActiveState(learner.Ctx())
            ? PredictionWidth(LinkOfPrediction(learner, output_margin != 0), learner.Groups())
            : 0;
  });
}

XGB_DLL int ShardwoodPredictFromCudaArray(BoosterHandle booster, char const* request) {
  return Guarded([&] { PredictFromCudaArray(ConfiguredLearner(booster), ParseJson(request)); });
}

}  // namespace shardwood::adapter

#include "xgboost/common/gpu_arrays.h"

#include <xgboost/json.h>
#include <xgboost/learner.h>

#include <memory>
#include <utility>
#include <vector>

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

using api::ArrayBlock;
using predict::Table;
using xgboost::get;
using xgboost::IsA;
using xgboost::Json;

std::int64_t Integer(Json const& value) { return get<xgboost::Integer const>(value); }

/// Reads one array or a list of columns, and adds them to `seen`.
Table ReadTable(Json const& arrays, char const* what, std::vector<ArrayBlock>* seen) {
  Table table;
  for (auto const& array :
       IsA<xgboost::Array>(arrays) ? get<xgboost::Array const>(arrays) : std::vector{arrays}) {
    auto const& block = seen->emplace_back(ParseArray(array, what));
    if (!table.columns.empty() && table.n_rows != block.n_rows) {
      Fail(what, " has columns of ", table.n_rows, " and of ", block.n_rows, " rows.");
    }
    table.n_rows = block.n_rows;
    auto column = block.first;
    for (std::size_t i = 0; i < block.n_columns; ++i, column.data += block.step) {
      table.columns.push_back(column);
    }
  }
  return table;
}

Link LinkFor(xgboost::Learner const& learner, bool output_margin) {
  auto const link =
      output_margin ? Link::kIdentity : LinkOfObjective(LearnerParts::Objective(learner));
  if (!link) Fail("Shardwood cannot apply this objective's transform on a GPU. Predict margins.");
  return *link;
}

float* CheckedResult(Table const& out, std::size_t n_rows, std::size_t width) {
  auto const* dense = predict::AsDense(out);
  if (out.n_rows != n_rows || out.columns.size() != width || (n_rows > 0 && dense == nullptr)) {
    Fail("The result must be a C-ordered float32 array of ", n_rows, " x ", width, " values.");
  }
  return const_cast<float*>(dense);
}

void PredictFromCudaArray(xgboost::Learner& learner, Json const& request) {
  if (!ActiveState(learner.Ctx())) {
    Fail("ShardwoodPredictFromCudaArray needs a booster with tree_method=shard_hist.");
  }
  auto const type = Integer(Required(request, "type"));
  if (type != 0 && type != 1) Fail("The prediction type is ", type, ", but must be 0 or 1.");
  auto const arrays = std::make_shared<GpuArrays>();
  auto& call = arrays->call;
  std::vector<ArrayBlock> seen;
  call.link = LinkFor(learner, type == 1);
  call.rows = ReadTable(Required(request, "data"), "The data", &seen);
  auto const& missing = Required(request, "missing");
  call.rows.missing = IsA<xgboost::Integer>(missing) ? static_cast<float>(Integer(missing))
                                                     : get<xgboost::Number const>(missing);
  if (auto const* margins = Optional(request, "base_margin")) {
    call.base_margins = ReadTable(*margins, "base_margin", &seen);
  }
  if (auto const* names = Optional(request, "categories")) {
    arrays->categories = get<xgboost::String const>(*names);
  }
  call.out = CheckedResult(ReadTable(Required(request, "out"), "The result", &seen),
                           call.rows.n_rows, PredictionWidth(call.link, learner.Groups()));
  call.owner = &Device::Gpu(static_cast<int>(Integer(Required(request, "device"))));
  api::AwaitArrays(*call.owner, seen);

  arrays->Info().num_row_ = call.rows.n_rows;
  arrays->Info().num_col_ = call.rows.columns.size();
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
  auto& columns = recoded.rows.columns;
  if (names.NumColumns() != columns.size()) {
    Fail("The data has ", columns.size(), " columns, and its categories ", names.NumColumns(), ".");
  }
  auto recoding = RecodingOf(model.Ctx(), names.Cats(), *model.Cats());
  for (std::size_t i = 0; i + 1 < recoding.starts.size(); ++i) {
    columns[i].first_code = recoding.starts[i];
    columns[i].n_codes = recoding.starts[i + 1] - recoding.starts[i];
  }
  recoded.rows.codes = std::move(recoding.codes);
  return recoded;
}

XGB_DLL int ShardwoodPredictionWidth(BoosterHandle booster, int output_margin,
                                     bst_ulong* out_width) {
  return Guarded([&] {
    auto const& learner = ConfiguredLearner(booster);
    if (out_width == nullptr) Fail("ShardwoodPredictionWidth was given a null pointer.");
    *out_width = ActiveState(learner.Ctx())
                     ? PredictionWidth(LinkFor(learner, output_margin != 0), learner.Groups())
                     : 0;
  });
}

XGB_DLL int ShardwoodPredictFromCudaArray(BoosterHandle booster, char const* request) {
  return Guarded([&] {
    if (request == nullptr) Fail("ShardwoodPredictFromCudaArray was given a null pointer.");
    PredictFromCudaArray(ConfiguredLearner(booster), Json::Load(xgboost::StringView{request}));
  });
}

}  // namespace shardwood::adapter

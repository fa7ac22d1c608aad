// The functions of shardwood/predict.h that take `ShardwoodDenseRows`, and so parse no JSON.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "api/evaluation.h"
#include "runtime/error.h"
#include "shardwood/predict.h"
#include "xgboost/common/booster_base.h"
#include "xgboost/common/c_api.h"
#include "xgboost/common/learner.h"
#include "xgboost/common/objective_wrapper.h"

namespace shardwood::adapter {
namespace {

Table TableOf(ShardwoodDenseRows const& rows) {
  if (rows.cell_size != sizeof(float) && rows.cell_size != sizeof(double)) {
    Fail("cell_size is ", rows.cell_size, ", but must be 4 for float or 8 for double.");
  }
  CheckNotNull(rows.data);
  if (std::bit_cast<std::uintptr_t>(rows.data) % rows.cell_size != 0) {
    Fail("The data is not aligned to its dtype. Pass a copy.");
  }
  auto const block =
      rows.cell_size == sizeof(float)
          ? DenseBlock(static_cast<float const*>(rows.data), rows.n_rows, rows.n_columns)
          : DenseBlock(static_cast<double const*>(rows.data), rows.n_rows, rows.n_columns);
  return {"The data", {block}, rows.missing};
}

/// The trees of a learner that has a model and runs on Shardwood. `function` is named if not.
BoosterBase const& TreesOn(xgboost::Learner const& learner, char const* function) {
  auto const* const trees = dynamic_cast<BoosterBase const*>(LearnerParts::Booster(learner));
  if (trees == nullptr || !trees->State().active) {
    Fail(function, " needs a booster with tree_method=shard_hist.");
  }
  (void)learner.Groups();  // It throws if the booster has no model yet.
  return *trees;
}

}  // namespace

XGB_DLL int ShardwoodPredictFromDense(BoosterHandle booster, ShardwoodDenseRows const* rows,
                                      float* out) {
  return Guarded([&] {
    auto const& learner = ConfiguredLearner(booster);
    auto const& trees = TreesOn(learner, "ShardwoodPredictFromDense");
    auto const link = LinkOfPrediction(learner, Deref(rows).output_margin != 0);
    std::vector<float> values;
    trees.PredictTable(TableOf(*rows), rows->iteration_begin, rows->iteration_end, &values);
    api::TransformOnHost(trees.State(), link, &values);
    std::ranges::copy(values, &Deref(out));
  });
}

XGB_DLL int ShardwoodPredictFromCudaDense(BoosterHandle booster, ShardwoodDenseRows const* rows,
                                          int device, void* stream, float* out) {
  return Guarded([&] {
    auto const& learner = ConfiguredLearner(booster);
    auto const& trees = TreesOn(learner, "ShardwoodPredictFromCudaDense");
    predict::ResidentCall call{.rows = TableOf(Deref(rows)),
                               .link = LinkOfPrediction(learner, rows->output_margin != 0),
                               .out = &Deref(out),
                               .out_cuda_stream = std::bit_cast<std::int64_t>(stream)};
    call.rows.blocks.front().cuda_stream = call.out_cuda_stream;
    call.owner = &Device::Gpu(device);
    trees.PredictOnGpu(std::move(call), rows->iteration_begin, rows->iteration_end);
  });
}

}  // namespace shardwood::adapter

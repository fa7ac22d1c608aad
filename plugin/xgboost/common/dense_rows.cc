// `ShardwoodPredictFromDense` of shardwood/predict.h, the short way for an array in host memory.
#include <algorithm>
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
  auto const block =
      rows.cell_size == sizeof(float)
          ? DenseBlock(static_cast<float const*>(rows.data), rows.n_rows, rows.n_columns)
          : DenseBlock(static_cast<double const*>(rows.data), rows.n_rows, rows.n_columns);
  return {"The data", {block}, rows.missing};
}

}  // namespace

XGB_DLL int ShardwoodPredictFromDense(BoosterHandle booster, ShardwoodDenseRows const* rows,
                                      float* out) {
  return Guarded([&] {
    auto const& learner = ConfiguredLearner(booster);
    auto const* const trees = dynamic_cast<BoosterBase const*>(LearnerParts::Booster(learner));
    if (trees == nullptr || !trees->State().active) {
      Fail("ShardwoodPredictFromDense needs a booster with tree_method=shard_hist.");
    }
    (void)learner.Groups();  // It throws if the booster has no model yet.
    auto const link = LinkOfPrediction(learner, Deref(rows).output_margin != 0);
    std::vector<float> values;
    trees->PredictTable(TableOf(*rows), rows->iteration_begin, rows->iteration_end, &values);
    api::TransformOnHost(trees->State(), link, &values);
    std::ranges::copy(values, &Deref(out));
  });
}

}  // namespace shardwood::adapter

// The functions of shardwood/objective.h.
#include <xgboost/gradient.h>
#include <xgboost/json.h>

#include <memory>

#include "api/direct_call.h"
#include "api/user_gradients.h"
#include "runtime/error.h"
#include "shardwood/objective.h"
#include "xgboost/common/array_interface.h"
#include "xgboost/common/booster_state.h"
#include "xgboost/common/c_api.h"
#include "xgboost/common/learner.h"

namespace shardwood::adapter {
namespace {

std::shared_ptr<api::BoosterState> GrowingState(xgboost::Learner const& learner,
                                                char const* function) {
  auto state = ActiveState(learner.Ctx());
  if (!state || !state->grows_on_shards) {
    Fail(function, " needs a booster with tree_method=shard_hist and no other updater.");
  }
  return state;
}

void WriteTrainingMargins(xgboost::Learner& learner, MatrixPtr const& train,
                          xgboost::Json const& request) {
  auto const state = GrowingState(learner, "ShardwoodTrainingMargins");
  auto const out = ParseTable(Required(request, "out"), "The result");
  api::DirectCall call;
  call.wants_training_margins = true;
  xgboost::HostDeviceVector<float> unused;
  learner.Predict(train, /*output_margin=*/true, &unused, 0, 0, /*training=*/true);
  auto const call_scope = state->BeginCall();
  api::WriteMargins(*call.predictions, out, OwnerOf(request, out));
}

void TrainOnArrays(xgboost::Learner& learner, int iteration, MatrixPtr const& train,
                   xgboost::Json const& request) {
  auto const state = GrowingState(learner, "ShardwoodTrainOneIter");
  api::GradientArrays arrays{ParseTable(Required(request, "grad"), "The gradient"),
                             ParseTable(Required(request, "hess"), "The hessian")};
  arrays.owner = OwnerOf(request, arrays.grad);
  if (arrays.grad.n_rows != arrays.hess.n_rows || arrays.grad.Columns() != arrays.hess.Columns()) {
    Fail("Mismatched shape between the gradient and hessian.");
  }
  if (auto const n_rows = train->Info().num_row_; state->LeavesToXGBoost(n_rows)) {
    api::CheckGradientRows(arrays.grad.n_rows, n_rows);  // XGBoost's round does not see the arrays.
  }
  // The learner gets gradients without rows, from which it checks the number of targets.
  xgboost::GradientContainer no_rows;
  no_rows.gpair.Reshape(0, arrays.grad.Columns());
  state->deferred = {.host_gradients = &no_rows.gpair, .arrays = std::move(arrays)};
  try {
    learner.BoostOneIter(iteration, train, &no_rows);
  } catch (...) {
    state->deferred = {};  // The caller is about to free the arrays.
    throw;
  }
}

}  // namespace

XGB_DLL int ShardwoodTrainingMargins(BoosterHandle booster, DMatrixHandle train,
                                     char const* request) {
  return Guarded([&] {
    WriteTrainingMargins(ConfiguredLearner(booster), MatrixOf(train), ParseJson(request));
  });
}

XGB_DLL int ShardwoodTrainOneIter(BoosterHandle booster, DMatrixHandle train, int iteration,
                                  char const* request) {
  return Guarded([&] {
    TrainOnArrays(ConfiguredLearner(booster), iteration, MatrixOf(train), ParseJson(request));
  });
}

}  // namespace shardwood::adapter

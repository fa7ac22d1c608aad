#include "xgboost/common/no_host_gradients.h"

#include "api/direct_call.h"

namespace shardwood::adapter {

void HideOutputs(release::ModelShape const& shape) {
  auto* const call = api::DirectCall::Current();
  if (call == nullptr || call->wants_training_margins) return;
  // The learner's own shape is not const.
  auto& n_outputs = const_cast<release::ModelShape&>(shape).num_output_group;
  call->undo = [&n_outputs, hidden = n_outputs] { n_outputs = hidden; };
  n_outputs = 0;
}

void RestoreOutputs() {
  if (auto* const call = api::DirectCall::Current()) call->Undo();
}

}  // namespace shardwood::adapter

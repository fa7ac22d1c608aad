#include "xgboost/common/no_host_gradients.h"

#include <utility>

namespace shardwood::adapter {
namespace {

thread_local NoHostGradients* current = nullptr;

}  // namespace

NoHostGradients::NoHostGradients() : outer_{std::exchange(current, this)} {}

NoHostGradients::~NoHostGradients() {
  RestoreOutputs();  // An error may have ended the round before the objective was asked.
  current = outer_;
}

void NoHostGradients::HideOutputs(release::ModelShape const& shape) {
  if (current == nullptr) return;
  current->hidden_ = const_cast<release::ModelShape*>(&shape);  // The learner's own is not const.
  current->n_outputs_ = std::exchange(current->hidden_->num_output_group, 0);
}

void NoHostGradients::RestoreOutputs() {
  if (current == nullptr || current->hidden_ == nullptr) return;
  std::exchange(current->hidden_, nullptr)->num_output_group = current->n_outputs_;
}

}  // namespace shardwood::adapter

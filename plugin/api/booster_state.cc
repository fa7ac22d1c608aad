#include "api/booster_state.h"

#include <atomic>

#include "api/services.h"

namespace shardwood::api {

void BoosterState::Inherit(BoosterState const& replaced) {
  param = replaced.param;
  asked = replaced.asked;
  active = replaced.active;
  last_round = replaced.last_round;
  context_ = replaced.context_;
  unknown_names_ = replaced.unknown_names_;
}

void BoosterState::Apply() {
  auto settings = param.Parse();
  auto const& placement = settings.placement;
  // The default is always met, and asking would start CUDA in a process that may yet fork.
  // Workers check later, when they can tell each other.
  if ((placement.n_gpus > 0 || !placement.gpu_ids.empty()) && !IsDistributed()) {
    AllowedGpus(placement);
  }
  if (on_new_placement && placement != settings_.placement) on_new_placement();
  settings_ = std::move(settings);
}

CallScope BoosterState::BeginCall() const {
  context_->Configure(settings_.ForExecution());
  return CallScope{threads_()};
}

Placement const& BoosterState::Where() const {
  static std::atomic<bool> warned{false};
  auto const& placement = settings_.placement;
  if (placement.n_gpus < 0 && VisibleGpus() == 0 && !warned.exchange(true)) {
    Warn("Shardwood runs on the CPU: " + WhyNoGpu() + ". The results are the same. Set " +
         (active && !asked ? "device=\"cpu\"" : "n_gpus=0") +
         " to choose the CPU without this warning.");
  }
  return placement;
}

LockedShards BoosterState::Lock(Communicator& comm, MatrixView const& matrix) const {
  return {comm, Context(), Where(), {matrix.n_values, n_outputs(), max_bin}, matrix};
}

void BoosterState::WarnOfUnknown(char const* kind, std::string const& name) {
  if (!unknown_names_.insert(name).second) return;
  Warn("Shardwood does not have the " + std::string{kind} + " " + name +
       ", so XGBoost computes it. That is slower, because the predictions leave the shards, and "
       "its result may depend on the device and the number of threads.");
}

}  // namespace shardwood::api

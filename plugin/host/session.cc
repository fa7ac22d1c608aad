#include "host/session.h"

#include <xgboost/learner.h>
#include <xgboost/logging.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <string>
#include <utility>

#include "collective/world.h"
#include "host/dmatrix.h"
#include "host/world.h"

namespace shardwood::host {
namespace {

thread_local DirectCall* current_call = nullptr;

struct Registry {
  std::mutex mutex;
  std::map<xgboost::Context const*, std::weak_ptr<Session>> sessions;
};

// Never destroyed: Python may free a booster after the static destructors have run.
Registry& Sessions() {
  static auto* const registry = new Registry;
  return *registry;
}

std::shared_ptr<Session> Find(xgboost::Context const* ctx) {
  std::scoped_lock const lock{Sessions().mutex};
  auto const found = Sessions().sessions.find(ctx);
  return found == Sessions().sessions.end() ? nullptr : found->second.lock();
}

}  // namespace

Lease::Lease(CallLimits limits, Placement const& placement, Footprint footprint,
             xgboost::MetaInfo const& info)
    : limits_{limits}, info_{info}, matrix_{ShardsOf(info)}, lock_{matrix_->Mutex()} {
  auto const host = FieldsOf(info);

  if (!IsDistributed()) matrix_->StandAlone();
  auto* const world = World::Current();
  auto const hashes = world != nullptr ? FieldHashes::Of(host) : FieldHashes{};
  bool const must_agree = world != nullptr && matrix_->AgreeOnRows(host.n_rows, hashes);
  matrix_->Place(placement, host, info.num_col_, footprint);
  if (!must_agree) return;
  world->Agree(
      {{"Shardwood version", SHARDWOOD_VERSION}, {"columns", std::to_string(info.num_col_)}});
  matrix_->UpdateFields(host, hashes);
  matrix_->AgreeOnFields(hashes);
}

Fields const& Lease::FreshFields() const {
  if (World::Current() != nullptr) return matrix_->CurrentFields();  // Checked on opening.
  auto* const call = DirectCall::Current();
  if (call == nullptr || std::count(call->fresh.begin(), call->fresh.end(), matrix_.get()) == 0) {
    auto const host = FieldsOf(info_);
    matrix_->UpdateFields(host, FieldHashes::Of(host));
    if (call != nullptr) call->fresh.push_back(matrix_.get());
  }
  return matrix_->CurrentFields();
}

Session::~Session() {
  std::scoped_lock const lock{Sessions().mutex};
  auto const found = Sessions().sessions.find(ctx_);
  if (found != Sessions().sessions.end() && found->second.expired())
    Sessions().sessions.erase(found);
}

std::shared_ptr<Session> Session::Start(xgboost::Context const* ctx) {
  auto session = std::make_shared<Session>(ctx);
  std::scoped_lock const lock{Sessions().mutex};
  Sessions().sessions[ctx] = session;
  return session;
}

std::shared_ptr<Session> Session::Join(xgboost::Context const* ctx) {
  auto session = Find(ctx);
  return session ? session : Start(ctx);
}

std::shared_ptr<Session> Session::OfShardBooster(xgboost::Context const* ctx) {
  auto session = Find(ctx);
  return session && session->active ? session : nullptr;
}

void Session::Apply() {
  auto settings = param.Parse();
  auto const& placement = settings.placement;
  // The default is always met, and asking would start CUDA in a process that may yet fork.
  // Workers check later, when they can tell each other.
  if ((placement.n_gpus > 0 || !placement.gpu_ids.empty()) && !IsDistributed())
    AllowedGpus(placement);
  settings_ = std::move(settings);
}

Placement const& Session::Where() const {
  static std::atomic<bool> warned{false};
  auto const& placement = settings_.placement;
  if (placement.n_gpus < 0 && VisibleGpus() == 0 && !warned.exchange(true)) {
    LOG(WARNING)
        << "Shardwood runs on the CPU: " << WhyNoGpu()
        << ". The results are the same. Set n_gpus=0 to choose the CPU without this warning.";
  }
  return placement;
}

Footprint Session::FootprintOf(xgboost::MetaInfo const& info) const {
  return {info.num_nonzero_, shape != nullptr ? shape->OutputLength() : 1, max_bin};
}

DirectCall::DirectCall() : outer_{std::exchange(current_call, this)} {}

DirectCall::~DirectCall() { current_call = outer_; }

DirectCall* DirectCall::Current() { return current_call; }

}  // namespace shardwood::host

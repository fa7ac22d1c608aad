#include "xgboost/common/booster_state.h"

#include <map>
#include <mutex>

#include "runtime/fork_safe_mutex.h"

namespace shardwood::adapter {
namespace {

using api::BoosterState;

struct Registry {
  ForkSafeMutex mutex;
  std::map<xgboost::Context const*, std::weak_ptr<BoosterState>> states;
};

// Never destroyed: Python may free a booster after the static destructors have run.
Registry& States() {
  static auto* const registry = new Registry;
  return *registry;
}

std::shared_ptr<BoosterState> Find(xgboost::Context const* ctx) {
  std::scoped_lock const lock{States().mutex};
  auto const found = States().states.find(ctx);
  return found == States().states.end() ? nullptr : found->second.lock();
}

void EraseIfExpired(xgboost::Context const* ctx) {
  std::scoped_lock const lock{States().mutex};
  auto const found = States().states.find(ctx);
  if (found != States().states.end() && found->second.expired()) States().states.erase(found);
}

}  // namespace

std::shared_ptr<BoosterState> StartState(xgboost::Context const* ctx) {
  auto const free = [ctx](BoosterState* state) {
    delete state;
    EraseIfExpired(ctx);
  };
  std::shared_ptr<BoosterState> state{new BoosterState{[ctx] { return ctx->Threads(); }}, free};
  if (auto const replaced = Find(ctx)) state->Inherit(*replaced);
  std::scoped_lock const lock{States().mutex};
  States().states[ctx] = state;
  return state;
}

std::shared_ptr<BoosterState> JoinState(xgboost::Context const* ctx) {
  auto state = Find(ctx);
  return state ? state : StartState(ctx);
}

std::shared_ptr<BoosterState> ActiveState(xgboost::Context const* ctx) {
  auto state = Find(ctx);
  return state && state->active ? state : nullptr;
}

void ConfigureWithoutBooster(BoosterState* state, xgboost::Args const& args) {
  if (state->active) return;
  state->param.Update(args);
  state->Apply();
}

}  // namespace shardwood::adapter

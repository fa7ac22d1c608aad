#include "runtime/execution_context.h"

#include <utility>
#include <vector>

#include "runtime/fork_safe_mutex.h"

namespace shardwood {
namespace {

struct Pool {
  ForkSafeMutex mutex;
  /// The last one returned is the first to be taken. Boosters that follow each other thus get the
  /// same streams, and their matrices need not be handed over.
  std::vector<ExecutionContext*> idle;
};

// Never destroyed: Python may free a booster after the static destructors have run.
Pool& Contexts() {
  static auto* const pool = new Pool;
  return *pool;
}

void Return(ExecutionContext* context) {
  std::scoped_lock const lock{Contexts().mutex};
  Contexts().idle.push_back(context);
}

}  // namespace

std::shared_ptr<ExecutionContext> ExecutionContext::Acquire(ExecutionSettings const& settings) {
  ExecutionContext* context = nullptr;
  {
    std::scoped_lock const lock{Contexts().mutex};
    auto& idle = Contexts().idle;
    if (idle.empty()) idle.push_back(new ExecutionContext);
    context = idle.back();
    idle.pop_back();
  }
  context->Configure(settings);
  return {context, Return};
}

ExecutionSettings ExecutionContext::Settings() const {
  std::scoped_lock const lock{mutex_};
  return settings_;
}

void ExecutionContext::Configure(ExecutionSettings const& settings) {
  std::scoped_lock const lock{mutex_};
  settings_ = settings;
}

Stream& ExecutionContext::On(Device& device) {
  std::scoped_lock const lock{mutex_};
  auto& stream = streams_[&device];
  if (!stream) stream = device.MakeStream(*this);
  return *stream;
}

void ExecutionContext::Trim() noexcept {
  std::unique_lock lock{mutex_};
  for (auto const& [device, stream] : streams_) {
    if (!stream) continue;
    // Trimming waits for the GPU. The map only grows, so its iterators survive the gap.
    lock.unlock();
    stream->Trim();
    lock.lock();
  }
}

void ExecutionContext::RunWaitChecks() const {
  std::scoped_lock const lock{mutex_};
  for (auto const& check : wait_checks_) check();
}

WaitCheck::WaitCheck(ExecutionContext& context, std::function<void()> check) : context_{context} {
  std::scoped_lock const lock{context.mutex_};
  entry_ = context.wait_checks_.insert(context.wait_checks_.end(), std::move(check));
}

WaitCheck::~WaitCheck() {
  std::scoped_lock const lock{context_.mutex_};
  context_.wait_checks_.erase(entry_);
}

}  // namespace shardwood

#include "predict/pipeline/context_pool.h"

#include <algorithm>

namespace shardwood::predict {

ContextPool::~ContextPool() {
  for (auto const& context : further_) context->Trim();
}

ContextPool::Loan ContextPool::Borrow(ExecutionContext& own) {
  std::scoped_lock const lock{mutex_};
  auto const is_lent = [&](auto const& context) {
    return std::ranges::count(lent_, &*context) > 0;
  };
  auto* context = &own;
  if (is_lent(context)) {
    auto const idle = std::ranges::find_if_not(further_, is_lent);
    context =
        (idle != further_.end() ? *idle : further_.emplace_back(ExecutionContext::Acquire())).get();
    context->Configure(own.Settings());
  }
  lent_.push_back(context);
  return {context, [this](ExecutionContext const* returned) {
            std::scoped_lock const lock{mutex_};
            std::erase(lent_, returned);
          }};
}

}  // namespace shardwood::predict

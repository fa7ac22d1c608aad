// Gives each of the threads that predict on one booster its own streams, so that their copies and
// kernels overlap.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/execution_context.h"

namespace shardwood::predict {

/// Any thread may use it.
class ContextPool {
 public:
  /// Hands the context back when it goes, which must be before the pool does.
  using Loan = std::unique_ptr<ExecutionContext, std::function<void(ExecutionContext*)>>;

  ContextPool() = default;
  ContextPool(ContextPool const&) = delete;
  ContextPool& operator=(ContextPool const&) = delete;
  ~ContextPool();

  /// A context that no other borrower has: the booster's `own`, or while that is lent, a further
  /// one with the same settings.
  [[nodiscard]] Loan Borrow(ExecutionContext& own);

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<ExecutionContext>> further_;
  std::vector<ExecutionContext const*> lent_;
};

}  // namespace shardwood::predict

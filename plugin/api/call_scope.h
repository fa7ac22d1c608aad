// What surrounds each call of a booster into the engine.
#pragma once

#include "api/services.h"
#include "runtime/threads.h"
#include "runtime/warnings.h"

namespace shardwood::api {

/// Sets the number of CPU threads, and at its end passes the engine's warnings on to XGBoost.
class CallScope {
 public:
  explicit CallScope(int n_threads) : threads_{n_threads} {}
  CallScope(CallScope const&) = delete;
  CallScope& operator=(CallScope const&) = delete;
  ~CallScope() {
    for (auto const& message : TakeWarnings()) Warn(message);
  }

 private:
  ThreadScope threads_;
};

}  // namespace shardwood::api

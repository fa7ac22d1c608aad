// The calls that every worker of a distributed job makes: intercepts, rounds, metrics, and the
// building of a ShardedDMatrix. Predictions are not among them.
#pragma once

#include <functional>
#include <string_view>

#include "collective/communicator.h"
#include "runtime/error.h"

namespace shardwood::api {

/// Runs `work` with XGBoost's communicator if this thread is inside one, and else with the local
/// one.
void RunCollectively(std::function<void(Communicator&)> const& work);
/// The same with `Communicator::RunOptimistically`, so `work` may run twice.
void RunOptimistically(std::function<void(Communicator&)> const& work);

/// The error that last ended such a call on this thread, if it had this message. Otherwise null.
/// XGBoost's C functions pass on only the message of an exception, so its code is kept here.
Error const* FindLastError(std::string_view message);

}  // namespace shardwood::api

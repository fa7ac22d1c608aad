#pragma once

#include <functional>

namespace shardwood::host {

/// Whether this thread is inside one of XGBoost's communicators.
bool IsDistributed();

/// Runs `work`, in a distributed job as `World::Together`. It is for the calls that every worker
/// makes: intercepts, rounds and metrics. A prediction is each worker's own affair.
void Together(std::function<void()> const& work);

}  // namespace shardwood::host

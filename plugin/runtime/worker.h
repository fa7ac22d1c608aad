#pragma once

#include <functional>
#include <future>

#include "runtime/device.h"

namespace shardwood {

/// Runs `work` on the thread that serves `stream`, under its scope and the caller's limits.
/// Jobs of one device run in order, and must not wait for each other.
std::future<void> PostTo(Stream& stream, std::function<void()> work);

}  // namespace shardwood

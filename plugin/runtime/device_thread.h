// The thread that serves each device, so that the ranks of a group queue their work side by side.
#pragma once

#include <functional>
#include <future>

#include "runtime/stream.h"

namespace shardwood {

/// Runs `work` on the thread that serves the device of `stream`, with that stream current and the
/// caller's `CpuThreads()`. The tasks of one device run in order, and must not wait for each other.
std::future<void> PostTo(Stream& stream, std::function<void()> work);

}  // namespace shardwood

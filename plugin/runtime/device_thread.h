// The threads that serve the devices, so that the ranks of a group queue their work side by side.
#pragma once

#include <functional>
#include <future>

#include "runtime/device.h"

namespace shardwood {

/// Runs `work` on a thread that serves `device`, with the caller's `CpuThreads()`. A task never
/// queues behind another, so tasks may wait for each other.
std::future<void> PostTo(Device const& device, std::function<void()> work);

}  // namespace shardwood

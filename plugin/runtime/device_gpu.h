#pragma once

#include <memory>

#include "runtime/device.h"

namespace shardwood {

/// For `Device::Gpu`, which checks the ordinal and keeps the result.
std::unique_ptr<Device> MakeGpuDevice(int ordinal, Device const* twin);

}  // namespace shardwood

// Makes the devices of each back end, for `Device::Cpu` and `Device::Gpu`, which keep the results.
#pragma once

#include <memory>

#include "runtime/device.h"

namespace shardwood {

/// `spills_for` is null, unless the result is to be that device's spill device.
std::unique_ptr<Device> MakeCpuDevice(int index, Device const* spills_for);
std::unique_ptr<Device> MakeGpuDevice(int ordinal, Device const* spills_for);

}  // namespace shardwood

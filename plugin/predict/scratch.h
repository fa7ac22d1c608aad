// How much of a device's memory a prediction may take for its buffers.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/device.h"

namespace shardwood::predict {

/// The size for one of a prediction's buffers on `device`: `wanted`, or less if it is nearly full.
std::size_t ScratchBytes(Device& device, std::size_t wanted);
/// The same for a buffer that each of the devices needs.
std::size_t ScratchBytes(std::span<Device* const> devices, std::size_t wanted);

}  // namespace shardwood::predict

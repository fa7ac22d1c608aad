#include "predict/scratch.h"

#include <algorithm>

namespace shardwood::predict {

std::size_t ScratchBytes(Device& device, std::size_t wanted) {
  // Asking CUDA what is free would slow down small batches.
  constexpr std::size_t kSmall = std::size_t{2} << 20;
  // A job has up to ten buffers at a time, and a memory pool grows in large steps.
  constexpr std::size_t kShare = 16;
  return wanted <= kSmall ? wanted : std::clamp(device.FreeBytes() / kShare, kSmall, wanted);
}

std::size_t ScratchBytes(std::span<Device* const> devices, std::size_t wanted) {
  for (auto* const device : devices) wanted = ScratchBytes(*device, wanted);
  return wanted;
}

}  // namespace shardwood::predict

// Switches through which tests reach, on a small machine, what needs a large or a broken one.
// docs/testing.md lists them. None of them may change a model.
#pragma once

#include <cstdint>
#include <string_view>

namespace shardwood {

enum class Switch : std::uint8_t {
  kLogicalGpus,  ///< Show this many GPUs, all on the first physical one.
  kCpuDevices,   ///< Spread CPU shards over this many devices, each with its own thread and memory.
  kSharedGpuNccl,  ///< 1: logical GPUs talk through NCCL, not through copies.
  kFailAfter,      ///< The n-th fault point from now throws.
  kStallAfter,     ///< One rank stalls in the n-th exchange from now.
  kCpuSpills,      ///< 1: max_gpu_memory also applies to the CPU, which then spills as a GPU would.
  kSharedBytes,    ///< Pretend that a block may have only this much shared memory.
  kResetPeaks,     ///< Setting it starts the peak counters again.
  kBrokenLinks,    ///< 1: direct copies between devices deliver nothing, and report no error.
  kNoPeerAccess,   ///< 1: no GPU can reach the memory of another.
  kNoMemoryPools,  ///< 1: GPUs allocate without a memory pool, as some virtual GPUs must.
  kNcclFails,      ///< 1: NCCL is there, but cannot start. This works on the CPU too.
  kSmallDevice,    ///< Device 1 has only this many bytes of memory, as `FreeBytes` reports them.
  kCount,
};

/// Zero, the default, turns a switch off.
void SetSwitch(Switch which, std::int64_t value);
std::int64_t GetSwitch(Switch which);
std::int64_t GetSwitchOr(Switch which, std::int64_t otherwise);
Switch SwitchByName(std::string_view name);

/// Counts a switch down, and says whether this call took it to zero.
bool CountDown(Switch which);

/// Stands before every allocation, launch, copy and collective.
void FaultPoint(char const* what);

}  // namespace shardwood

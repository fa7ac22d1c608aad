#include "runtime/test_switches.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime/error.h"
#include "runtime/stats.h"

namespace shardwood {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"logical_gpus", "cpu_devices", "shared_gpu_nccl", "fail_after", "stall_after", "cpu_spills",
     "shared_bytes", "reset_peaks", "broken_links", "no_peer_access", "no_memory_pools",
     "nccl_fails", "small_device"});
static_assert(kNames.size() == static_cast<std::size_t>(Switch::kCount));

std::atomic<std::int64_t>& Cell(Switch which) {
  static std::array<std::atomic<std::int64_t>, kNames.size()> cells{};
  return cells.at(static_cast<std::size_t>(which));
}

}  // namespace

void SetSwitch(Switch which, std::int64_t value) {
  Cell(which) = value;
  if (which != Switch::kResetPeaks) return;
  SetStat(Stat::kPeakBytesHeld, GetStat(Stat::kBytesHeld));
  SetStat(Stat::kPeakGpuBytesHeld, GetStat(Stat::kGpuBytesHeld));
}

std::int64_t GetSwitch(Switch which) { return Cell(which); }

std::int64_t GetSwitchOr(Switch which, std::int64_t otherwise) {
  auto const value = GetSwitch(which);
  return value != 0 ? value : otherwise;
}

Switch SwitchByName(std::string_view name) {
  auto const* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) Fail("Shardwood has no test switch named '", name, "'.");
  return static_cast<Switch>(found - kNames.begin());
}

bool CountDown(Switch which) {
  auto left = Cell(which).load();
  while (left > 0 && !Cell(which).compare_exchange_weak(left, left - 1)) {
  }
  return left == 1;
}

void FaultPoint(char const* what) {
  if (CountDown(Switch::kFailAfter)) Fail("Injected fault at: ", what, ".");
}

}  // namespace shardwood

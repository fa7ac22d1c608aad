#include "data/layout/placement.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "runtime/error.h"
#include "runtime/test_switches.h"

namespace shardwood {
namespace {

/// The microseconds that one tree of depth 8 takes: the GPUs share the work on the rows, and then
/// pay for exchanging histograms. docs/gpus.md gives the source of each constant.
double ModelledTreeTime(double n_rows, double n_columns, int n_gpus) {
  constexpr double kPerCell = 6e-6;
  constexpr double kPerRow = 8e-5;
  constexpr double kPerExchange = 100;
  constexpr double kExchanges = 9;
  constexpr double kBytesPerMicrosecond = 1e4;
  constexpr double kBytesPerColumn = 128 * 256 * 16;
  double const work = n_rows * (kPerRow + n_columns * kPerCell) / n_gpus;
  if (n_gpus == 1) return work;
  double const sent = 2 * n_columns * kBytesPerColumn * (n_gpus - 1) / n_gpus;
  return work + kExchanges * kPerExchange * (1 + (n_gpus - 2) / 4.0) + sent / kBytesPerMicrosecond;
}

}  // namespace

int GpusThatPayOff(std::size_t n_rows, std::size_t n_columns, int n_available) {
  auto const time = [&](int n_gpus) {
    return ModelledTreeTime(static_cast<double>(n_rows), static_cast<double>(n_columns), n_gpus);
  };
  int best = 1;
  for (int n_gpus = 2; n_gpus <= n_available; ++n_gpus) {
    if (time(n_gpus) < time(best)) best = n_gpus;
  }
  return best;
}

std::vector<int> AllowedGpus(Placement const& placement) {
  if (placement.n_gpus == 0) return {};
  auto ordinals = placement.gpu_ids;
  if (ordinals.empty()) {
    ordinals.resize(VisibleGpus());
    std::iota(ordinals.begin(), ordinals.end(), 0);
  }
  auto const n_listed = static_cast<int>(ordinals.size());
  if (placement.n_gpus > n_listed && !placement.gpu_ids.empty()) {
    Fail("n_gpus is ", placement.n_gpus, ", but gpu_ids lists only ", n_listed, " GPU(s).");
  }
  if (placement.n_gpus > n_listed) {
    Fail("n_gpus is ", placement.n_gpus, ", but this process sees ", n_listed, " GPU(s)",
         n_listed == 0 ? ": " + WhyNoGpu() : "", ". Lower n_gpus, or check CUDA_VISIBLE_DEVICES.");
  }
  if (placement.n_gpus > 0) ordinals.resize(placement.n_gpus);
  for (auto const ordinal : ordinals) {
    if (ordinal < VisibleGpus()) continue;
    Fail("Shardwood cannot use GPU ", ordinal, ": this process sees ", VisibleGpus(), " GPU(s)",
         VisibleGpus() == 0 ? ": " + WhyNoGpu() : "",
         ". Change gpu_ids, or check CUDA_VISIBLE_DEVICES.");
  }
  return ordinals;
}

AllowedDevices AllowedDevices::Of(Placement const& placement) {
  AllowedDevices allowed{AllowedGpus(placement)};
  if (!allowed.gpus.empty()) return allowed;
  // Outside tests, the CPU is one device and its memory has no limit.
  auto const n_cpus = std::min<std::int64_t>(GetSwitch(Switch::kCpuDevices), placement.n_shards);
  allowed.n_cpus = std::max(1, static_cast<int>(n_cpus));
  allowed.can_spill = placement.max_gpu_memory > 0 && GetSwitch(Switch::kCpuSpills) > 0;
  return allowed;
}

LayoutPtr Place(ExecutionContext& context, Placement const& placement, std::size_t n_rows,
                std::size_t n_columns, std::span<std::uint32_t const> queries,
                std::optional<Footprint> const& footprint, GlobalRowMap const& global_rows) {
  auto const allowed = AllowedDevices::Of(placement);
  auto ordinals = allowed.gpus;
  auto const n_allowed = static_cast<int>(ordinals.size());
  bool const has_choice = placement.n_gpus < 0 && placement.gpu_ids.empty();
  if (has_choice && n_allowed > 0) {
    auto const most = placement.n_shards > 0 ? std::min(n_allowed, placement.n_shards) : n_allowed;
    ordinals.resize(GpusThatPayOff(n_rows, n_columns, most));
  } else if (placement.n_shards > 0 && placement.n_shards < n_allowed) {
    Fail("n_shards is ", placement.n_shards, ", which leaves some of the ", n_allowed,
         " chosen GPUs without a shard. Raise it, or set it to 0 for one shard a GPU.");
  }

  std::vector<Device*> devices;
  devices.reserve(ordinals.size() + allowed.n_cpus);
  for (auto const ordinal : ordinals) devices.push_back(&Device::Gpu(ordinal));
  for (int index = 0; index < allowed.n_cpus; ++index) devices.push_back(&Device::Cpu(index));
  auto const n_devices = static_cast<int>(devices.size());
  // By default a device has one shard, or more if its rows exceed what a shard can hold.
  auto const per_device = DivRoundUp(DivRoundUp(n_rows + 1, n_devices), kMaxShardRows);
  auto const n_shards =
      placement.n_shards > 0 ? placement.n_shards : n_devices * static_cast<int>(per_device);
  auto assignments = AssignEvenly(n_devices, n_shards, n_rows);
  if (footprint && allowed.can_spill) {
    SpillWhatDoesNotFit(n_columns, *footprint, placement.max_gpu_memory, &devices, &assignments);
  }
  return std::make_shared<Layout>(DeviceGroup::Of(context, devices), assignments, queries,
                                  global_rows);
}

bool ShrinkToFit(Placement* placement) {
  if (placement->n_gpus == 0 || (placement->n_gpus < 0 && placement->gpu_ids.empty())) return false;
  auto const before = *placement;
  std::erase_if(placement->gpu_ids, [](int ordinal) { return ordinal >= VisibleGpus(); });
  auto const n_listed = static_cast<int>(placement->gpu_ids.size());
  placement->n_gpus = std::min(placement->n_gpus, n_listed > 0 ? n_listed : VisibleGpus());
  return *placement != before;
}

}  // namespace shardwood

#include "data/layout/placement.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <string>
#include <utility>

#include "data/layout/default_gpus.h"
#include "runtime/error.h"
#include "runtime/test_switches.h"
#include "runtime/warnings.h"

namespace shardwood {
namespace {

/// The devices of a layout, each with the number of rows that it can hold.
class Choice {
 public:
  /// Without a `footprint`, memory has no limit.
  Choice(std::size_t n_rows, std::size_t n_columns, std::optional<Footprint> const& footprint,
         std::size_t budget)
      : n_rows_{n_rows}, n_columns_{n_columns}, footprint_{footprint}, budget_{budget} {}

  [[nodiscard]] std::size_t CapacityOf(Device& device) const {
    if (!footprint_) return n_rows_;
    return std::min(n_rows_, RowsThatFit(device, n_rows_, n_columns_, *footprint_, budget_));
  }
  void Add(Device& device) {
    capacities_.push_back(CapacityOf(device));
    devices_.push_back(&device);
  }
  [[nodiscard]] int Size() const { return static_cast<int>(devices_.size()); }
  [[nodiscard]] bool HoldsAllRows() const {
    return std::reduce(capacities_.begin(), capacities_.end()) >= n_rows_;
  }

  /// Deals out the rows, and adds spill devices for those that do not fit. By default, with
  /// `n_shards` 0, a device has one shard, or more if its rows exceed what a shard can hold.
  [[nodiscard]] std::pair<std::vector<Device*>, std::vector<RowAssignment>> Assign(
      int n_shards) const {
    if (n_shards == 0) {
      auto const most_rows = std::ranges::max(ShareRows(capacities_, n_rows_));
      n_shards = Size() * static_cast<int>(DivRoundUp(most_rows + 1, kMaxShardRows));
    }
    auto devices = devices_;
    auto assignments = AssignWithin(capacities_, n_shards, n_rows_);
    if (footprint_) SpillWhatDoesNotFit(n_columns_, *footprint_, budget_, &devices, &assignments);
    return {devices, assignments};
  }

 private:
  std::size_t n_rows_;
  std::size_t n_columns_;
  std::optional<Footprint> footprint_;
  std::size_t budget_;
  std::vector<Device*> devices_;
  std::vector<std::size_t> capacities_;
};

}  // namespace

std::vector<int> AllowedGpus(Placement const& placement) {
  if (placement.n_gpus == 0) return {};
  auto ordinals = placement.gpu_ids;
  if (ordinals.empty()) {
    ordinals.resize(VisibleGpus());
    std::iota(ordinals.begin(), ordinals.end(), 0);
  }
  auto const n_listed = static_cast<int>(ordinals.size());
  if (placement.n_gpus > n_listed && !placement.gpu_ids.empty()) {
    Fail("n_gpus is ", placement.n_gpus, ", but gpu_ids lists only ", n_listed,
         " GPU(s). On a cluster, that list is of the GPUs that the worker was given, and n_gpus ",
         "counts those of one worker.");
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
         // `device` names an ordinal too, but only on a machine that has a GPU.
         VisibleGpus() == 0 ? ". To run on the CPU, leave gpu_ids out."
                            : ". Lower the ordinal in device or gpu_ids, whichever names it, or "
                              "check CUDA_VISIBLE_DEVICES.");
  }
  return ordinals;
}

AllowedDevices AllowedDevices::Of(Placement const& placement) {
  AllowedDevices allowed{AllowedGpus(placement)};
  if (!allowed.gpus.empty()) return allowed;
  // Outside tests, the CPU is one device and its memory has no limit.
  auto n_cpus = GetSwitch(Switch::kCpuDevices);
  if (placement.n_shards > 0 || !placement.IsDefault()) {
    n_cpus = std::min<std::int64_t>(n_cpus, placement.n_shards);
  }
  allowed.n_cpus = std::max(1, static_cast<int>(n_cpus));
  bool const has_limit = placement.max_gpu_memory > 0 || GetSwitch(Switch::kSmallDevice) > 0;
  allowed.can_spill = has_limit && GetSwitch(Switch::kCpuSpills) > 0;
  return allowed;
}

LayoutPtr Place(ExecutionContext& context, Placement const& placement, std::size_t n_rows,
                std::size_t n_columns, std::span<std::uint32_t const> queries,
                std::optional<Footprint> const& footprint, GlobalRowMap const& global_rows) {
  auto const allowed = AllowedDevices::Of(placement);
  auto ordinals = allowed.gpus;
  bool const on_gpus = !ordinals.empty();
  auto most = on_gpus ? static_cast<int>(ordinals.size()) : allowed.n_cpus;
  auto least = most;
  if (placement.IsDefault() && on_gpus) {
    if (placement.n_shards > 0) most = std::min(most, placement.n_shards);
    ordinals = OrderByLinks(std::move(ordinals), placement.first_gpu, LinkBetween);
    least = GpusThatPayOff(n_rows, n_columns, std::span{ordinals}.first(most), LinkBetween);
  } else if (!on_gpus && placement.n_shards == 0) {
    least = 1;
  } else if (placement.n_shards > 0 && placement.n_shards < most) {
    Fail("n_shards is ", placement.n_shards, ", which leaves some of the ", most,
         " chosen GPUs without a shard. Raise it, or set it to 0 for one shard a GPU.");
  }

  Choice choice{n_rows, n_columns, allowed.can_spill ? footprint : std::nullopt,
                placement.max_gpu_memory};
  auto const open = [&](int index) -> Device& {
    return on_gpus ? Device::Gpu(ordinals[index]) : Device::Cpu(index);
  };
  for (int index = 0; index < least; ++index) choice.Add(open(index));
  // A further GPU is opened only if it is needed, since that creates a CUDA context there.
  for (int index = least; index < most && !choice.HoldsAllRows(); ++index) {
    try {
      if (choice.CapacityOf(open(index)) > 0) choice.Add(open(index));
    } catch (Error const& error) {  // Another process may have filled it, or claimed it.
      QueueWarning("Shardwood needs more GPU memory, but leaves out GPU " +
                   std::to_string(ordinals[index]) + ": " + error.what());
    }
  }
  auto const [devices, assignments] = choice.Assign(placement.n_shards);
  return std::make_shared<Layout>(DeviceGroup::Of(context, devices), assignments, queries,
                                  global_rows);
}

bool ShrinkToFit(Placement* placement) {
  if (placement->n_gpus == 0 || placement->IsDefault()) return false;
  auto const before = *placement;
  std::erase_if(placement->gpu_ids, [](int ordinal) { return ordinal >= VisibleGpus(); });
  auto const n_listed = static_cast<int>(placement->gpu_ids.size());
  placement->n_gpus = std::min(placement->n_gpus, n_listed > 0 ? n_listed : VisibleGpus());
  return *placement != before;
}

}  // namespace shardwood

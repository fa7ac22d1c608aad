// Turns the user's settings, such as n_gpus and n_shards, into the layout of a matrix.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/layout/layout.h"
#include "data/layout/memory_model.h"
#include "runtime/execution_context.h"

namespace shardwood {

/// Where the user wants the work to run.
struct Placement {
  int n_gpus = -1;                 ///< -1: as many as pay off or are needed. 0: the CPU.
  std::vector<int> gpu_ids;        ///< Empty: the first `n_gpus`.
  int n_shards = 0;                ///< 0: one a device.
  std::size_t max_gpu_memory = 0;  ///< Bytes on each GPU. 0: what is free.
  int first_gpu = 0;               ///< The one with which the default begins.

  /// Whether the user has left the choice of GPUs to Shardwood.
  [[nodiscard]] bool IsDefault() const { return n_gpus < 0 && gpu_ids.empty(); }
  bool operator==(Placement const&) const = default;
};

/// The ordinals of the GPUs that `placement` allows: none for the CPU. Throws if the machine lacks
/// what it asks for. Creates no CUDA context.
std::vector<int> AllowedGpus(Placement const& placement);

/// The devices from which `Place` chooses. They are named and not opened, because opening a GPU
/// creates a CUDA context there, and `Place` may leave some of them unused.
struct AllowedDevices {
  std::vector<int> gpus;  ///< From `AllowedGpus`.
  int n_cpus = 0;         ///< The number of CPU devices. It is 0 if there are `gpus`.
  bool can_spill = true;  ///< Whether their memory has a limit, beyond which rows spill.

  static AllowedDevices Of(Placement const& placement);
  bool operator==(AllowedDevices const&) const = default;
};

/// The layout, on the streams of `context`, of a matrix of this shape. Throws if the machine lacks
/// what `placement` asks for.
///
/// Give a `footprint` for rows that are to stay on the devices, as in training. Those that do not
/// fit then spill to host memory. Give none for rows that only pass through.
LayoutPtr Place(ExecutionContext& context, Placement const& placement, std::size_t n_rows,
                std::size_t n_columns, std::span<std::uint32_t const> queries = {},
                std::optional<Footprint> const& footprint = {},
                GlobalRowMap const& global_rows = {});

/// Cuts `placement` down to the GPUs that this machine has, and says whether that changed it.
bool ShrinkToFit(Placement* placement);

}  // namespace shardwood

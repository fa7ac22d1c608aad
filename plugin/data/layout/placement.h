// From the user's settings to devices and shards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/layout/layout.h"
#include "data/layout/memory_model.h"

namespace shardwood {

struct Placement {
  int n_gpus = -1;                 ///< -1: as many as pay off. 0: the CPU.
  std::vector<int> gpu_ids;        ///< Empty: the first `n_gpus`.
  int n_shards = 0;                ///< 0: one a device.
  std::size_t max_gpu_memory = 0;  ///< Bytes on each GPU. 0: what is free.

  bool operator==(Placement const&) const = default;
};

/// The count of at most `n_available` GPUs that the cost model of docs/gpus.md finds quickest.
int GpusThatPayOff(std::size_t n_rows, std::size_t n_columns, int n_available);

/// The layout of a matrix of this shape. Throws if the machine lacks what `placement` asks for.
/// With a `footprint` the rows are to stay, and those that do not fit are streamed.
LayoutPtr Place(Placement const& placement, std::size_t n_rows, std::size_t n_columns,
                std::span<std::uint32_t const> queries = {},
                std::optional<Footprint> const& footprint = {}, GlobalRowMap const& global_rows = {});

/// The GPUs that `placement` allows, in order: none for the CPU. Creates no context.
std::vector<int> AllowedGpus(Placement const& placement);

/// Cuts `placement` down to what this machine has, and says whether that changed it.
bool ShrinkToFit(Placement* placement);

}  // namespace shardwood

// Choices of tree growth that affect only its speed and memory, never the model.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shardwood {

struct Tuning {
  enum class Choice : std::uint8_t { kAuto, kNever, kWherePossible };

  /// The budget for stored histograms. 0: it follows from the data and the free memory.
  std::size_t histogram_bytes = 0;
  /// Whether the devices plan a tree's steps themselves, without asking the CPU between levels.
  Choice device_planning = Choice::kAuto;
  /// The most memory for trees that grow together. 0: on a GPU it follows from the data and the
  /// free memory, and the CPU grows one tree at a time.
  std::size_t batch_bytes = 0;
  /// The last level of a tree is built in parts if its histograms would take more than this. 0: it
  /// follows from the data.
  std::size_t whole_level_bytes = 0;
  /// Whether a bitmap notes which bins of a histogram are occupied.
  Choice occupancy_bitmaps = Choice::kAuto;
  /// Histograms from this size on are added up by reduce-scatter, not by all-reduce.
  std::size_t scatter_bytes = std::size_t{1} << 20;
  /// Exchanges from this size on are cut in two, so that one half travels while the other is built.
  /// Over NVLink, half of a smaller one travels in less time than the cut costs.
  std::size_t overlap_bytes = std::size_t{8} << 20;
  /// How many values a device adds up in a tree's head start (tree/grow/start.h). 0: only workers
  /// with NCCL between them take one.
  std::size_t head_start_values = 0;

  bool operator==(Tuning const&) const = default;
};

}  // namespace shardwood

// Which rows fit in their GPU's memory, and which are streamed from the host.
#pragma once

#include <cstddef>
#include <vector>

#include "data/layout/layout.h"

namespace shardwood {

/// What decides how much memory a matrix takes on the devices.
struct Footprint {
  std::size_t n_values = 0;  ///< That are not missing. 0: all of them.
  std::size_t n_outputs = 1;
  int max_bin = 256;
  Layout const* current = nullptr;  ///< Where the matrix is now. That memory will come free.

  bool operator==(Footprint const&) const = default;
};

/// Of a memory budget, the part that histograms may take.
constexpr std::size_t kHistogramShare = 8;

/// Leaves the rows that fit where `assignments` puts them. The others are cut into pages, and dealt to
/// their devices' overflow twins, which are appended to `devices`. A `budget` of 0 is what is free.
void SpillWhatDoesNotFit(std::size_t n_columns, Footprint const& footprint, std::size_t budget,
                         std::vector<Stream*>* devices, std::vector<RowAssignment>* assignments);

}  // namespace shardwood

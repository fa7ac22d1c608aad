// Every estimate of how much device memory a matrix needs, and how a budget is shared out.
//
// From these follow which rows spill to host memory, and how much is loaded at a time while a
// matrix is binned. None of this changes a model. A budget is `max_gpu_memory`, and 0 means that
// none is set.
#pragma once

#include <cstddef>
#include <vector>

#include "collective/communicator.h"
#include "data/layout/layout.h"

namespace shardwood {

/// What decides, beside its shape, how much memory a matrix takes on the devices.
struct Footprint {
  std::size_t n_values = 0;  ///< How many values are not missing. 0: all of them.
  std::size_t n_outputs = 1;
  int max_bin = 256;
  /// Where the matrix is now, if it has bins. That memory counts as free, since a move gives it
  /// back.
  Layout const* current = nullptr;

  /// For a matrix that keeps its values: what they take for each row.
  std::size_t value_bytes = 0;
  /// Whether those values are to lie on the devices too, beside the bins.
  bool with_values = false;
  /// Where they are now. That memory counts as free too.
  Layout const* current_values = nullptr;

  bool operator==(Footprint const&) const = default;
};

/// How many of a matrix's `n_rows` can stay on `device`, with none of them spilled.
std::size_t RowsThatFit(Device& device, std::size_t n_rows, std::size_t n_columns,
                        Footprint const& footprint, std::size_t budget);

/// What the stored histograms of one device may take of a `budget` that is not 0.
std::size_t HistogramBytesWithin(std::size_t budget);

/// Leaves a device's rows where `assignments` puts them, if they all fit. Otherwise some or all are
/// cut into pages, each of which becomes a shard on the spill device of its GPU. Those devices are
/// appended to `devices`. Without a `budget`, the limit is what each GPU has free.
void SpillWhatDoesNotFit(std::size_t n_columns, Footprint const& footprint, std::size_t budget,
                         std::vector<Device*>* devices, std::vector<RowAssignment>* assignments);

/// What the GPU of `spill` has left now for copies of that stream's pages. `growth_bytes` is the
/// most that the GPU and its spill device will yet allocate to grow a tree.
std::size_t RoomForPages(Stream& spill, std::size_t growth_bytes);

/// How many columns of all rows the sketch has on the devices at a time.
struct SketchWidths {
  std::size_t loaded;  ///< As floats.
  std::size_t sorted;  ///< Those of the loaded ones that are being sorted.
};

/// The widths are the same on all workers, since each batch of columns needs collectives.
SketchWidths ChooseSketchWidths(Communicator& comm, Layout const& layout, std::size_t n_columns,
                                bool weighted);

/// How many rows of `n_columns` floats are brought to a device at a time. See `ForEachPiece`.
std::size_t PieceRows(Layout const& layout, std::size_t n_columns);

/// How many leaf values dropout may keep for each row that has `n_values` values on average: as
/// many as that, or 128 MiB in all, within an eighth of the free memory. None under a budget.
std::size_t CachedLeavesPerRow(Layout const& layout, std::size_t n_values);

}  // namespace shardwood

// One kind of prediction, apart from where its rows come from and where they are worked on.
#pragma once

#include <cstddef>
#include <functional>

#include "data/layout/layout.h"
#include "data/layout/placement.h"
#include "data/raw.h"
#include "runtime/stream.h"

namespace shardwood::predict {

/// Queues the work for some rows. Both they and `out`, [row][width], are on the current device.
/// Several threads may call it at once.
using Kernel = std::function<void(RawView const& rows, float* out)>;

struct Job {
  std::size_t width = 0;
  bool adds = false;               ///< Whether `out` holds start values that the kernel needs.
  double nanoseconds_per_row = 0;  ///< On one CPU thread. A guess, used only to choose devices.
  /// Readies the model on a device, which is current.
  std::function<Kernel(Stream&)> prepare;
};

/// Where `job` is quickest for rows in host memory, among what `placement` allows.
LayoutPtr PlaceHostRows(Placement placement, Job const& job, std::size_t n_rows,
                        std::size_t n_columns);

void CountRows(Stream const& stream, std::size_t n_rows);

}  // namespace shardwood::predict

// A job is one kind of prediction with one range of trees: margins, leaf ids or SHAP values. It
// says what to compute, but not where the rows come from or which devices work on them.
#pragma once

#include <cstddef>
#include <functional>

#include "data/raw.h"
#include "runtime/interrupt.h"
#include "runtime/stream.h"

namespace shardwood::predict {

/// Queues a job's work for `rows` on the stream that it was prepared for, which must be current.
/// `rows` and `out`, which is [row][width], are on that stream's device. Several threads may call
/// it at once.
using Launcher = std::function<void(RawView const& rows, float* out)>;

struct Job {
  std::size_t width = 0;  ///< How many values each row gets.
  /// Whether the job adds to what `out` holds. If not, it overwrites it.
  bool adds = false;
  double nanoseconds_per_row = 0;  ///< A guess for one CPU thread. It affects only speed.
  /// Uploads what the job needs to the device of a stream, which must be current.
  std::function<Launcher(Stream&)> prepare;
  InterruptCheck check_interrupt;  ///< Call it before each chunk.
};

/// The limit on the size of a chunk's rows, and on that of its results. A chunk of one row may
/// exceed it.
constexpr std::size_t kChunkBytes = std::size_t{16} << 20;

/// How many rows a device may take at a time, given their work and the limit on their results.
std::size_t MostChunkRows(Job const& job, std::size_t chunk_bytes);

/// Adds rows that were predicted on `stream` to the counters of `shardwood.stats()`.
void CountRows(Stream const& stream, std::size_t n_rows);

}  // namespace shardwood::predict

// A whole prediction for a few rows in one kernel: from the user's cells to the link's result.
//
// A block takes a few rows. Its threads walk the trees side by side, and put the leaves in shared
// memory. Then one thread for each margin adds them up in tree order, which keeps the bits of every
// other kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "objective/transform.h"
#include "predict/forest/compact.h"
#include "predict/forest/linked.h"

namespace shardwood::predict {

/// The arguments of the kernel. All pointers are into one device's memory.
struct OneLaunch {
  LinkedView trees;
  CompactView compact;  ///< Null pointers if that format cannot hold the trees.
  bool has_vector_leaves;
  float const* base_scores;  ///< One for each output.
  void const* cells;         ///< [row][feature]
  bool has_doubles;          ///< Otherwise the cells are floats.
  float missing;
  std::uint32_t n_rows;
  Link link;
  std::size_t width;  ///< `PredictionWidth`
  float* out;         ///< [row][width]
};

/// Whether a job is small enough for this kernel to be the quickest, and a row fits in a block.
bool SuitsOneLaunch(std::size_t n_rows, std::size_t n_trees, Forest const& forest);

/// Runs `call` on the device of `stream`, which must be current, and waits for it. On a GPU it is
/// queued on `cuda_stream`, the user's own, which saves ordering two streams.
void RunOneLaunch(Stream& stream, std::int64_t cuda_stream, OneLaunch const& call);

}  // namespace shardwood::predict

// Predicts from the user's arrays that are resident on a GPU, such as CuPy arrays and cuDF frames,
// and leaves the result on that GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/input/table.h"
#include "data/layout/placement.h"
#include "objective/transform.h"
#include "predict/pipeline/job.h"
#include "runtime/execution_context.h"

namespace shardwood::predict {

/// The arguments of one such prediction.
struct ResidentCall {
  Device* owner = nullptr;  ///< The GPU that holds `rows`, `base_margins` and `out`.
  Table rows;
  std::optional<Table> base_margins;
  std::vector<float> base_scores;    ///< One for each output. Used if there are no `base_margins`.
  Link link = Link::kIdentity;       ///< Turns the margins into predictions.
  float* out = nullptr;              ///< [row][`PredictionWidth`]
  std::int64_t out_cuda_stream = 0;  ///< As `ArrayBlock::cuda_stream`.
};

/// Throws unless the arrays of `call` lie on its owner. Then makes `stream`, which is on that GPU,
/// wait for the work that the user's library has queued on them.
void WaitForArrays(Stream& stream, ResidentCall const& call);

/// Runs `margins`, a job from `Model::Margins`, on the devices that `placement` names, or by
/// default on the owner. Rows are copied to any other device, and their margins are copied back.
/// Returns when `call.out` is complete.
///
/// The arrays are read on `context.On(*call.owner)`. The caller must already have made that stream
/// wait for the streams that write them, with `WaitForArrays`.
void PredictResident(ExecutionContext& context, Job const& margins, Placement placement,
                     ResidentCall const& call);

}  // namespace shardwood::predict

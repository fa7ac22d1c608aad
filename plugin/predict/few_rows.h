// The short way for a few rows that lie on a GPU. After the first call it allocates no GPU memory,
// uploads nothing, and launches one kernel.
#pragma once

#include "predict/model.h"
#include "predict/pipeline/device_rows.h"

namespace shardwood::predict {

/// Does all that `WaitForArrays` and `PredictResident` do, if the call is a plain one: a small
/// C-ordered matrix of floats or doubles, without base margins, on the same CUDA stream as its
/// result, and to be predicted on the device that holds it. Otherwise returns false, and does
/// nothing.
bool PredictFewRows(ExecutionContext& context, Model const& model, TreeRange const& range,
                    Placement const& placement, ResidentCall const& call);

}  // namespace shardwood::predict

// All that the NCCL transport needs from CUDA. Collectives run on a GPU's side stream, so that
// histograms are built meanwhile. The CPU, where tests stand in for NCCL, has none.
#pragma once

#include "runtime/stream.h"

struct CUstream_st;

namespace shardwood {

/// Makes the side stream wait for what `current` has queued so far, and returns it.
CUstream_st* ForkSideStream(Stream& current);
/// Makes `current` wait for what its side stream has queued so far.
void JoinSideStream(Stream& current);

}  // namespace shardwood

// What a boosting round needs from an objective: gradients, computed on the shards.
//
// The round knows only this interface. `Loss`, in loss.h, implements it for each of XGBoost's
// built-in objectives, and adds what is needed outside a round, such as the intercept.
#pragma once

#include "collective/communicator.h"
#include "data/fields.h"
#include "data/gradient.h"
#include "data/layout/column.h"
#include "runtime/random.h"

namespace shardwood {

class Objective {
 public:
  virtual ~Objective() = default;

  /// Queues computing the gradients of [row][output] `margins` into `out`, which has one plane for
  /// each output. `fields`, `margins` and `out` must share a layout. `round` seeds random draws.
  /// Calling it again before `CommitRound` gives the same gradients, so a round can be retried.
  virtual void Gradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                        RandomKey round, Gradients* out) = 0;

  /// Says that the trees of the last `Gradient` call are now in the model. An objective that learns
  /// from round to round, as unbiased ranking does, keeps what that call has learnt.
  virtual void CommitRound() {}
};

}  // namespace shardwood

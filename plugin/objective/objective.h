#pragma once

#include "data/layout/column.h"
#include "data/fields.h"
#include "data/gradient.h"
#include "runtime/random.h"

namespace shardwood {

class Objective {
 public:
  virtual ~Objective() = default;

  /// Queues the gradients of `margins`, [row][output], into `out`, which has one plane an output.
  /// All three share a layout. It may be called again for the same round, and then gives the same.
  virtual void Gradient(Fields const& fields, Column<float> const& margins, RandomKey round,
                        Gradients* out) = 0;

  /// The last `Gradient` call made it into the model.
  virtual void CommitRound() {}
};

}  // namespace shardwood

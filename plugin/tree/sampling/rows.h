// Row sampling. No row is removed: its gradients are multiplied by a factor, which is 0 if it is
// left out. The draw is keyed by the row's global number, so it does not depend on the layout.
#pragma once

#include "collective/communicator.h"
#include "data/layout/column.h"
#include "runtime/random.h"
#include "tree/gradient_slice.h"
#include "tree/params.h"

namespace shardwood {

class RowSampler {
 public:
  /// Draws one tree's factors. `weights` may be absent.
  void Draw(Communicator& comm, TreeParams const& params, GradientSlice gradients,
            Column<float> const& weights, RandomKey key);
  [[nodiscard]] bool IsSampling() const { return static_cast<bool>(factors_); }
  /// Queues multiplying the gradients by the factors. The result lasts until the next call.
  GradientSlice Apply(GradientSlice gradients);

 private:
  Column<float> factors_;
  Gradients sampled_;
};

}  // namespace shardwood

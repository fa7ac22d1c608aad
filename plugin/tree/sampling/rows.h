// Row sampling. No row is removed: its gradients are multiplied by a factor, which is 0 if it is
// left out. The draw is keyed by the row's global number, so it does not depend on the layout.
#pragma once

#include "collective/communicator.h"
#include "data/layout/column.h"
#include "runtime/random.h"
#include "tree/gradient_slice.h"
#include "tree/params.h"
#include "tree/tree_batch.h"

namespace shardwood {

class RowSampler {
 public:
  static bool IsNeeded(TreeParams const& params) {
    return params.subsample != 1 || params.sampling == RowSampling::kBootstrap;
  }

  /// Returns the gradients of the first of `trees`, which last until the next call. Those of the
  /// others follow: a set for each tree if rows are sampled, and otherwise one for each group.
  /// `round` has the gradients of group 0. `weights` may be absent.
  GradientSlice Sample(Communicator& comm, TreeParams const& params, GradientSlice round,
                       Column<float> const& weights, TreeBatch trees);
  /// Samples other gradients as it did those of the last tree. They take the place of those.
  GradientSlice SampleAlike(GradientSlice gradients);

 private:
  /// Draws one tree's factors.
  void Draw(Communicator& comm, TreeParams const& params, GradientSlice gradients,
            Column<float> const& weights, RandomKey key);
  /// Queues multiplying the gradients by the factors, into the set `set` of `sampled_`.
  void Apply(GradientSlice gradients, std::size_t set);

  Column<float> factors_;
  Gradients sampled_;
};

}  // namespace shardwood

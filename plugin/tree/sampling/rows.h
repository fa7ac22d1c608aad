// Row sampling. Each row gets a factor for its gradients, from a draw keyed by its global number.
#pragma once

#include "data/layout/column.h"
#include "runtime/random.h"
#include "tree/params.h"
#include "tree/grow/workspace.h"

namespace shardwood {

class RowSampler {
 public:
  /// Draws one tree's factors. `weights` may be absent.
  void Draw(TreeParams const& params, GradientSlice gradients, Column<float> const& weights,
            RandomKey key);
  [[nodiscard]] bool IsSampling() const { return static_cast<bool>(factors_); }
  /// The gradients times the factors. They last until the next call.
  GradientSlice Apply(GradientSlice gradients);

 private:
  Column<float> factors_;
  Gradients sampled_;
};

}  // namespace shardwood

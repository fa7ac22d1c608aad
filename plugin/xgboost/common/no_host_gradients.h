// Keeps XGBoost's learner from allocating gradients that a round on the shards never uses.
//
// Between asking the booster for margins and the objective for gradients, the learner resizes a
// matrix in host memory to one gradient pair for each row and output. On a GPU, clearing and later
// freeing it takes as long as some twenty rounds. The matrix is private, but the learner reads the
// number of outputs from the model's shape. So the shape has no outputs between those two calls,
// where nothing else reads it.
#pragma once

#include <xgboost/base.h>

#include "release.h"

namespace shardwood::adapter {

/// Lasts for one `XGBoosterUpdateOneIter` on the calling thread.
class NoHostGradients {
 public:
  NoHostGradients();
  NoHostGradients(NoHostGradients const&) = delete;
  NoHostGradients& operator=(NoHostGradients const&) = delete;
  ~NoHostGradients();

  /// The booster calls this when it has given the margins of a round that it will grow itself.
  /// Both functions do nothing on a thread that has no such object.
  static void HideOutputs(release::ModelShape const& shape);
  /// The objective calls this first when it is asked for gradients.
  static void RestoreOutputs();

 private:
  NoHostGradients* outer_;
  release::ModelShape* hidden_ = nullptr;
  xgboost::bst_target_t n_outputs_ = 0;
};

}  // namespace shardwood::adapter

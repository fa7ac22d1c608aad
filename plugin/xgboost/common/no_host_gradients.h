// Keeps XGBoost's learner from allocating gradients that a round on the shards never uses.
//
// Between asking the booster for margins and the objective for gradients, the learner resizes a
// matrix in host memory to one gradient pair for each row and output. On a GPU, clearing and later
// freeing it takes as long as some twenty rounds. The matrix is private, but the learner reads the
// number of outputs from the model's shape. So the shape has no outputs between those two calls,
// where nothing else reads it.
#pragma once

#include "release.h"

namespace shardwood::adapter {

/// The booster calls this when it has given the margins of a round that it will grow itself. It
/// does nothing outside `ShardwoodUpdateOneIter`, since only there is the objective always asked
/// next.
void HideOutputs(release::ModelShape const& shape);

/// The objective calls this first when it is asked for gradients.
void RestoreOutputs();

}  // namespace shardwood::adapter

/* Rounds with a custom objective, whose arrays may lie in GPU memory.
 *
 * Both functions need a booster with the tree method "shard_hist" and no other updater. Errors are
 * reported as in c_api.h. Each `request` is a JSON object, with arrays in the JSON form of NumPy's
 * or CUDA's array interface. Its optional "device" is the ordinal of the GPU that holds them.
 * Without it they are in host memory. A call waits for each array's stream, and is done with the
 * arrays when it returns.
 */
#ifndef SHARDWOOD_OBJECTIVE_H_
#define SHARDWOOD_OBJECTIVE_H_

#include <xgboost/c_api.h>

/* Writes the margins from which the next round's gradients are to be computed.
 *
 *   "out"   A C-ordered float32 array, with a row of margins for each row of `train`.
 */
XGB_DLL int ShardwoodTrainingMargins(BoosterHandle booster, DMatrixHandle train,
                                     char const* request);

/* XGBoosterTrainOneIter, but the gradients go straight to the shards.
 *
 *   "grad", "hess"   Arrays of one shape, with a column for each output.
 */
XGB_DLL int ShardwoodTrainOneIter(BoosterHandle booster, DMatrixHandle train, int iteration,
                                  char const* request);

#endif /* SHARDWOOD_OBJECTIVE_H_ */

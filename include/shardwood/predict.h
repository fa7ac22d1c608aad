/* Prediction from arrays in GPU memory, also when XGBoost itself was built without CUDA, and a
 * short way for plain matrices on either side.
 *
 * Errors are reported as in c_api.h. Arrays are described by the JSON form of the CUDA array
 * interface, as in XGBoosterPredictFromCudaArray.
 */
#ifndef SHARDWOOD_PREDICT_H_
#define SHARDWOOD_PREDICT_H_

#include <xgboost/c_api.h>

/* How many values a row's prediction has, or its margin if `output_margin` is not 0.
 * Gives 0 for a booster whose tree method is not "shard_hist". */
XGB_DLL int ShardwoodPredictionWidth(BoosterHandle booster, int output_margin,
                                     bst_ulong* out_width);

/* Predicts with a "shard_hist" booster. It waits for each array's stream, and returns when the
 * result is complete. Several threads may call it at once. `request` is a JSON object:
 *
 *   "data"             A matrix, or a list of columns, which may have masks.
 *   "out"              A C-ordered float32 array with ShardwoodPredictionWidth values a row.
 *   "device"           The ordinal of the GPU that holds all the arrays.
 *   "type"             0 for values, 1 for margins.
 *   "iteration_begin"  The first boosting round to use.
 *   "iteration_end"    The round after the last, or 0 for all.
 *   "missing"          The value that stands for a missing one, besides NaN.
 *   "base_margin"      Optional. Like "data", with one column for each output.
 *   "categories"       Optional. A frame in host memory with the categories of "data", as the
 * string that XGBoosterPredictFromColumnar takes. It needs no rows. The codes in "data" are then
 * matched to the model's by name.
 */
XGB_DLL int ShardwoodPredictFromCudaArray(BoosterHandle booster, char const* request);

/* NOLINTNEXTLINE(modernize-use-using) */
typedef struct {
  void const* data;    /* [row][column]. */
  bst_ulong cell_size; /* 4 for float, or 8 for double. */
  bst_ulong n_rows;
  bst_ulong n_columns;
  float missing;       /* The value that stands for a missing one, besides NaN. */
  int output_margin;   /* 0 for values. */
  int iteration_begin; /* As above. */
  int iteration_end;
} ShardwoodDenseRows;

/* For rows and `out` in host memory.
 * Gives what XGBoosterPredictFromDense gives for a "shard_hist" booster, but parses no JSON and
 * makes no proxy matrix, which is most of the time for a few rows. `out` has
 * ShardwoodPredictionWidth values a row. Several threads may call it at once. */
XGB_DLL int ShardwoodPredictFromDense(BoosterHandle booster, ShardwoodDenseRows const* rows,
                                      float* out);

/* The same for rows and `out` on the GPU with the ordinal `device`. It works after what `stream`,
 * a cudaStream_t of that GPU, has queued, and returns when the result is complete. */
XGB_DLL int ShardwoodPredictFromCudaDense(BoosterHandle booster, ShardwoodDenseRows const* rows,
                                          int device, void* stream, float* out);

/* Between these two calls on the main thread, a SIGINT reaches the program's handler as usual, and
 * also makes that thread's "shard_hist" predictions fail at their next chunk of rows. The second
 * returns 1 if a SIGINT has come, and otherwise 0. */
XGB_DLL int ShardwoodStartWatchingSigint(void);
XGB_DLL int ShardwoodStopWatchingSigint(void);

#endif /* SHARDWOOD_PREDICT_H_ */

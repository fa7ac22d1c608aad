/* Shardwood's C interface. Loading the library is enough to give XGBoost's own C API the tree
 * method "shard_hist"; these functions add to it.
 *
 * Each returns 0, or -1 with the message in XGBGetLastError(). A returned string belongs to the
 * calling thread and lasts until its next call of a Shardwood function.
 */
#ifndef SHARDWOOD_C_API_H_
#define SHARDWOOD_C_API_H_

#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */
#include <xgboost/c_api.h>

/* JSON: "version", "cuda" (whether the CUDA back end was built). Touches no GPU. */
XGB_DLL int ShardwoodBuildInfo(char const** out_json);

/* How many GPUs this process can use. */
XGB_DLL int ShardwoodVisibleGpus(int* out_count);

/* JSON: the process-wide counters, by name. */
XGB_DLL int ShardwoodStats(char const** out_json);

/* JSON: the matrix's shards, a list of {"device", "begin", "end"}. Empty before its first use.
 * A shard that lies in host memory also has "streamed": true. If the matrix keeps its values, and
 * they have had to leave the devices, each shard has "values_on_host": true. */
XGB_DLL int ShardwoodPlacement(DMatrixHandle matrix, char const** out_json);

/* JSON: how the booster was last configured, and where it has run.
 *
 *   "predicts"  Whether Shardwood makes its predictions.
 *   "grows"     Whether Shardwood runs its rounds, with no updater of XGBoost's.
 *   "evaluates" Whether Shardwood computes all its metrics.
 *   "predates"  Whether XGBoost made it before this library was loaded. It then cannot run on
 *               Shardwood until XGBoosterReset has rebuilt it.
 *   "shards"    Those of its last round on Shardwood, as for a matrix. Empty if it has had none.
 */
XGB_DLL int ShardwoodBoosterInfo(BoosterHandle booster, char const** out_json);

/* While this is on, each booster that would use "hist" runs on Shardwood, from the next time that
 * it is given parameters or loaded. See docs/accelerator.md. */
XGB_DLL int ShardwoodSetAccelerator(int is_on);

/* Stores 1 if the booster has the matrix's feature names, and has feature types or the matrix has
 * none. Otherwise stores 0. This is quicker than fetching both lists from both. */
XGB_DLL int ShardwoodHasFeatureInfoOf(BoosterHandle booster, DMatrixHandle matrix, int* out);

/* XGBoost keeps no record of a change to a matrix's labels, weights, groups, label bounds or base
 * margins, so each of a booster's calls hashes them. The first function ends that for the whole
 * process. The program must then call the second before it sets any of those fields. */
XGB_DLL int ShardwoodPromiseFieldNotices(void);
XGB_DLL int ShardwoodFieldWillChange(DMatrixHandle matrix);

/* Says that a QuantileDMatrix was made with a reference matrix, and so is expected to predict as
 * its values would. If its cuts do not suit a model, prediction is then an error and not a warning.
 */
XGB_DLL int ShardwoodDMatrixNoteReference(DMatrixHandle matrix);

/* For a worker of a distributed job: its matrix holds n_runs runs of rows, one after the other, and
 * run i is the sizes[i] global rows from begins[i] on. Without this, rows count in rank order. */
XGB_DLL int ShardwoodSetGlobalRows(DMatrixHandle matrix, uint64_t const* begins,
                                   uint64_t const* sizes, bst_ulong n_runs);

/* XGBoosterUpdateOneIter and XGBoosterEvalOneIter, with the same arguments and results, for any
 * booster. They are faster for "shard_hist", because the margins need not visit the host. */
XGB_DLL int ShardwoodUpdateOneIter(BoosterHandle booster, int iteration, DMatrixHandle train);
XGB_DLL int ShardwoodEvalOneIter(BoosterHandle booster, int iteration, DMatrixHandle matrices[],
                                 char const* names[], bst_ulong n_matrices,
                                 char const** out_result);

#define SHARDWOOD_ERROR_OTHER 0
#define SHARDWOOD_ERROR_WORKER_LOST 1   /* Another worker has died or stalled. */
#define SHARDWOOD_ERROR_WORKER_FAILED 2 /* A worker has had an error, and has told all others. */

/* Unlike the other functions, this one cannot fail: it returns the kind of the error whose message
 * XGBGetLastError() gives on this thread. `out_worker` may be NULL. It gets the rank of the worker
 * that has failed, or -1. */
XGB_DLL int ShardwoodLastErrorCode(int* out_worker);

/* For Shardwood's own tests: see docs/testing.md. Stores the old value, unless `out_old` is NULL.
 */
XGB_DLL int ShardwoodSetTestSwitch(char const* name, int64_t value, int64_t* out_old);

#endif /* SHARDWOOD_C_API_H_ */

/* A DMatrix that goes straight to the shards: Python's ShardedDMatrix.
 *
 * Errors are reported as in c_api.h. Make one in three steps: ShardwoodDMatrixCreate, XGBoost's own
 * setters for labels, weights and feature types, and ShardwoodDMatrixFill. XGDMatrixFree frees it.
 */
#ifndef SHARDWOOD_MATRIX_H_
#define SHARDWOOD_MATRIX_H_

#include <xgboost/c_api.h>

/* `config` is a JSON object:
 *
 *   "chunk_rows"  The rows of each chunk.
 *   "n_columns"
 *   "n_values"    At most this many values are not missing.
 *   "max_bin"     0 for that of the reference, or else 256.
 *   "missing"     The value that stands for a missing one, besides NaN.
 *   "nthread"     0 or less for all.
 *   "unstable"    Whether to check that each pass over the chunks gives the same values.
 *   "params"      Strings for any of n_gpus, gpu_ids, n_shards, max_gpu_memory and device.
 *   "keeps"       Optional: "bins", the default, "values" or "quantiles". With "values" the matrix
 *                 does all that XGBoost's DMatrix does. It is binned at once only if it has a
 *                 "max_bin" or a reference. With "quantiles" it keeps only bins, and does what
 *                 XGBoost's QuantileDMatrix does: any model predicts from their lower edges.
 */
XGB_DLL int ShardwoodDMatrixCreate(char const* config, DMatrixHandle* out);

/* Describes chunk `index` in JSON, which, like the arrays that it names, must last until the next
 * call. Each pass counts from 0 up to the number of chunks, for which nothing is described.
 * Returning anything but 0 ends the work with an error.
 *
 *   "arrays"      Matrices and columns, side by side, as array interfaces. Columns may have masks.
 *   "device"      Optional. The ordinal of the GPU that holds them.
 *   "categories"  Optional. A frame in host memory with the chunk's categories, as the string that
 *                 XGDMatrixCreateFromColumnar takes. It needs no rows.
 *   "csr"         In place of these: indptr (int64), indices (int32, ascending in each row) and
 *                 values (float32), as contiguous arrays in host memory.
 */
/* NOLINTNEXTLINE(modernize-use-using) */
typedef int ShardwoodChunkCallback(void* user, bst_ulong index, char const** out_json);

/* Told of further cells that have been read. Each is read about twice. Returns 0 to go on. */
/* NOLINTNEXTLINE(modernize-use-using) */
typedef int ShardwoodProgressCallback(void* user, bst_ulong n_cells);

/* Sketches the chunks with the matrix's weights, or takes the cuts of `ref`, and bins them. `ref`
 * and `progress` may be NULL. Inside a communicator, all workers must call it together. */
XGB_DLL int ShardwoodDMatrixFill(DMatrixHandle matrix, DMatrixHandle ref,
                                 ShardwoodChunkCallback* chunks,
                                 ShardwoodProgressCallback* progress, void* user);

/* Sets the labels of such a matrix from arrays that may lie on a GPU. `labels` has the "arrays" and
 * the "device" of a chunk. */
XGB_DLL int ShardwoodDMatrixSetLabels(DMatrixHandle matrix, char const* labels);

/* XGDMatrixSaveBinary, for XGBoost's matrices and for those that keep their values. */
XGB_DLL int ShardwoodDMatrixSaveBinary(DMatrixHandle matrix, char const* path, int silent);

/* XGDMatrixGetQuantileCut, for any matrix. It also knows the cuts that Shardwood has found. */
XGB_DLL int ShardwoodDMatrixGetQuantileCut(DMatrixHandle matrix, char const* config,
                                           char const** out_indptr, char const** out_data);

#endif /* SHARDWOOD_MATRIX_H_ */

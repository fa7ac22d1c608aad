// Reads the JSON that describes arrays: NumPy's array interface, and CUDA's, which adds a stream.
#pragma once

#include <xgboost/json.h>

#include <cstddef>

#include "data/input/chunk_arrays.h"

namespace shardwood::adapter {

/// Null if `object` lacks `key`, or has null there.
xgboost::Json const* Optional(xgboost::Json const& object, char const* key);
xgboost::Json const& Required(xgboost::Json const& object, char const* key);
/// Throws for a negative number.
std::size_t AsCount(xgboost::Json const& number);

/// `what` names the array in errors, and must last as long as the result.
api::ArrayBlock ParseArray(xgboost::Json const& array, char const* what);

/// See `ShardwoodChunkCallback` for `description`. Makes a GPU wait for the arrays' streams.
api::ChunkArrays ParseChunk(xgboost::Json const& description, float missing,
                            api::Recoding recoding);

}  // namespace shardwood::adapter

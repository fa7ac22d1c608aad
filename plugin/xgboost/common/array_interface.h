// Reads the JSON that describes arrays: NumPy's array interface, and CUDA's, which adds a stream.
#pragma once

#include <xgboost/json.h>

#include <cstddef>

#include "data/input/chunk_arrays.h"

namespace shardwood::adapter {

/// Throws if `text` is null.
xgboost::Json ParseJson(char const* text);

/// Null if `object` lacks `key`, or has null there.
xgboost::Json const* Optional(xgboost::Json const& object, char const* key);
xgboost::Json const& Required(xgboost::Json const& object, char const* key);
/// Throws for a negative number.
std::size_t AsCount(xgboost::Json const& number);

/// Reads one array, or a list of arrays side by side. `name` names them in errors, and must last as
/// long as the result.
Table ParseTable(xgboost::Json const& arrays, char const* name, float missing = kMissing,
                 Recoding recoding = {});

/// The GPU that the "device" of `description` names, or null if `table` is in host memory or empty.
Device* OwnerOf(xgboost::Json const& description, Table const& table);

/// See `ShardwoodChunkCallback` for `description`. Arrays on a GPU will be read on the stream that
/// `context` has there, and this makes that stream wait for theirs.
ChunkArrays ParseChunk(ExecutionContext& context, xgboost::Json const& description, float missing,
                       Recoding recoding);

}  // namespace shardwood::adapter

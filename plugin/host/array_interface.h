// Reads the JSON that describes arrays: NumPy's array interface, and CUDA's, which adds a stream.
#pragma once

#include <xgboost/json.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "predict/resident.h"

namespace shardwood::host {

/// Null if `object` lacks `key`, or has null there.
xgboost::Json const* Optional(xgboost::Json const& object, char const* key);
xgboost::Json const& Required(xgboost::Json const& object, char const* key);
/// Throws for a negative number.
std::size_t AsCount(xgboost::Json const& number);

/// Neighbouring columns of one type.
struct ArrayBlock {
  /// `what` names the array in errors, and must last as long as the result.
  static ArrayBlock Parse(xgboost::Json const& array, char const* what);

  predict::ArrayColumn first;
  std::int64_t step;  ///< Bytes from one column to the next.
  std::size_t n_rows;
  std::size_t n_columns;
  char const* what;
  std::int64_t stream = 0;  ///< 0 if it names none.
  std::int64_t mask_stream = 0;
};

/// Throws unless the arrays lie on `gpu`, and makes that wait for their streams.
void AwaitArrays(Device& gpu, std::span<ArrayBlock const> arrays);

}  // namespace shardwood::host

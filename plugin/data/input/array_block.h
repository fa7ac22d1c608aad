// Describes an array of the caller's, in host or GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "predict/pipeline/device_rows.h"

namespace shardwood::api {

/// Neighbouring columns of one type.
struct ArrayBlock {
  predict::ArrayColumn first;
  std::int64_t step;  ///< Bytes from one column to the next.
  std::size_t n_rows;
  std::size_t n_columns;
  char const* what;         ///< Names the array in errors.
  std::int64_t stream = 0;  ///< 0 if it names none.
  std::int64_t mask_stream = 0;
};

/// Throws unless the arrays lie on `gpu`, and makes that wait for their streams.
void AwaitArrays(Stream& gpu, std::span<ArrayBlock const> arrays);

/// A cell as a float, with NaN in place of the caller's mark for a missing value.
template <typename T>
float ToValue(T cell, float missing) {
  auto const value = static_cast<float>(cell);
  return value == missing ? kMissing : value;
}

}  // namespace shardwood::api

// Predicts from arrays that already lie on a device, and answers there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "objective/transform.h"
#include "predict/pipeline/job.h"

namespace shardwood::predict {

enum class ValueType : std::uint8_t {
  kFloat16,
  kFloat32,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kLongDouble,  ///< Only in host memory.
};

struct ArrayColumn {
  std::byte const* data;
  std::int64_t stride;  ///< In bytes.
  ValueType type;
  std::uint8_t const* present = nullptr;  ///< A bit a row, the lowest first. Null: all are.
  /// Category code c stands for `Table::codes[first_code + c]`, if it is below `n_codes`.
  std::int32_t first_code = 0;
  std::int32_t n_codes = 0;
};

/// An array of any order, or a data frame.
struct Table {
  std::size_t n_rows = 0;
  std::vector<ArrayColumn> columns;
  std::vector<std::int32_t> codes;
  float missing = kMissing;
};

/// Null unless the table is [row][column] floats with NaN for what is missing.
float const* AsDense(Table const& table);

/// Queues writing rows [begin, end) of `table` to `out` as [row][column], with NaN for what is
/// missing. `stream` must be current, and hold both.
void Gather(Stream& stream, Table const& table, std::size_t begin, std::size_t end, float* out);

/// Queues making `row` each of the `n_rows` rows of `out`.
void Repeat(Stream& stream, std::span<float const> row, std::size_t n_rows, float* out);

/// Everything here but `base_scores` lies on `owner`.
struct ResidentCall {
  Stream* owner = nullptr;
  Table rows;
  std::optional<Table> base_margins;
  std::vector<float> base_scores;  ///< One an output, for want of `base_margins`.
  Link link = Link::kIdentity;
  float* out = nullptr;  ///< [row][`PredictionWidth`]
};

/// Runs `margins`, a job that adds, where `placement` says. By default that is the owner. Rows are
/// copied to any other device and their margins back. Returns when the result is complete.
void PredictResident(Job const& margins, Placement placement, ResidentCall const& call);

namespace gpu {
/// Throws unless `pointer` is in the memory of `stream`, which must be current.
void CheckOwnership(Stream& stream, void const* pointer, char const* what);
/// Makes `stream`, which must be current, wait for what another library has queued on `stream`.
void WaitForStream(Stream& stream, std::int64_t stream);
}  // namespace gpu

}  // namespace shardwood::predict

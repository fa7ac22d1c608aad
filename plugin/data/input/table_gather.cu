#include <bit>

#include "predict/pipeline/device_rows.h"
#include "runtime/buffer.h"
#include "runtime/for_each.h"

namespace shardwood::predict {
namespace {

template <typename T>
SHARDWOOD_HD float Load(std::byte const* place) {
  return static_cast<float>(*reinterpret_cast<T const*>(place));
}

SHARDWOOD_HD float LoadHalf(std::byte const* place) {
  std::uint32_t const bits = *reinterpret_cast<std::uint16_t const*>(place);
  auto const magnitude = (bits & 0x7FFF) << 13;
  bool const finite = (bits & 0x7C00) != 0x7C00;
  float const value = finite ? std::bit_cast<float>(magnitude) * 0x1p112F
                             : std::bit_cast<float>(magnitude | 0x7F800000);
  return bits >> 15 != 0 ? -value : value;
}

SHARDWOOD_HD float Load(ValueType type, std::byte const* place) {
  switch (type) {
    case ValueType::kFloat16:
      return LoadHalf(place);
    case ValueType::kFloat32:
      return Load<float>(place);
    case ValueType::kFloat64:
      return Load<double>(place);
    case ValueType::kInt8:
      return Load<std::int8_t>(place);
    case ValueType::kInt16:
      return Load<std::int16_t>(place);
    case ValueType::kInt32:
      return Load<std::int32_t>(place);
    case ValueType::kInt64:
      return Load<std::int64_t>(place);
    case ValueType::kUint8:
      return Load<std::uint8_t>(place);
    case ValueType::kUint16:
      return Load<std::uint16_t>(place);
    case ValueType::kUint32:
      return Load<std::uint32_t>(place);
    case ValueType::kUint64:
      return Load<std::uint64_t>(place);
    case ValueType::kLongDouble:
      break;
  }
  return kMissing;
}

struct GatherCell {
  ArrayColumn const* columns;
  std::int32_t const* codes;
  std::size_t n_columns;
  std::size_t first_row;
  float missing;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const column = columns[i % n_columns];
    auto const row = static_cast<std::int64_t>(first_row + i / n_columns);
    float value = Load(column.type, column.data + row * column.stride);
    bool const masked = column.present != nullptr && (column.present[row / 8] >> row % 8 & 1) == 0;
    if (masked || value == missing) value = kMissing;
    if (value >= 0 && value < static_cast<float>(column.n_codes)) {
      value = static_cast<float>(codes[column.first_code + static_cast<int>(value)]);
    }
    out[i] = value;
  }
};

struct RepeatCell {
  float const* row;  ///< Null if it has only `first`.
  float first;
  std::size_t width;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    out[i] = row != nullptr ? row[i % width] : first;
  }
};

}  // namespace

void Gather(Stream& stream, Table const& table, std::size_t begin, std::size_t end, float* out) {
  Buffer<ArrayColumn> const columns{stream, std::span{table.columns}};
  Buffer<std::int32_t> const codes{stream, std::span{table.codes}};
  ForEach(stream, (end - begin) * columns.Size(),
          GatherCell{columns.Data(), codes.Data(), columns.Size(), begin, table.missing, out});
}

void Repeat(Stream& stream, std::span<float const> row, std::size_t n_rows, float* out) {
  Buffer<float> const values{stream, row.first(row.size() > 1 ? row.size() : 0)};
  ForEach(stream, n_rows * row.size(), RepeatCell{values.Data(), row[0], row.size(), out});
}

}  // namespace shardwood::predict

// A matrix's raw feature values on its shards: floats, as opposed to bins. The sketch and
// prediction read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/input/source.h"
#include "data/layout/column.h"
#include "data/layout/ragged_column.h"
#include "runtime/math.h"

namespace shardwood {

class BinnedMatrix;
class PassChecksum;

/// Dense bins, read as the values that stand for them.
struct CodedRows {
  std::uint8_t const* codes = nullptr;  ///< [row][column], with padding after each row.
  std::size_t row_bytes = 0;
  bool are_shorts = false;
  std::uint32_t const* starts = nullptr;  ///< Into `values`: one a column, and then the end.
  float const* values = nullptr;

  [[nodiscard]] SHARDWOOD_HD float At(std::size_t row, std::uint32_t column) const {
    auto const* const own = codes + row * row_bytes;
    auto const bin =
        starts[column] +
        (are_shorts ? reinterpret_cast<std::uint16_t const*>(own)[column] : own[column]);
    return bin < starts[column + 1] ? values[bin] : kMissing;
  }
};

/// Rows in a device's memory, in one of three forms: `dense`, sparse with `offsets`, or `coded`.
struct RawView {
  std::size_t n_rows = 0;
  std::size_t n_columns = 0;
  float const* dense = nullptr;            ///< [row][column], NaN where missing.
  std::uint64_t const* offsets = nullptr;  ///< Into `entries`: one a row, and then the end.
  Entry const* entries = nullptr;
  CodedRows coded;

  /// Not for sparse rows.
  [[nodiscard]] SHARDWOOD_HD float Cell(std::size_t row, std::uint32_t column) const {
    return dense != nullptr ? dense[row * n_columns + column] : coded.At(row, column);
  }

  /// NaN if the value is missing. A model may ask for a column beyond the matrix's last, and that
  /// counts as missing too.
  [[nodiscard]] SHARDWOOD_HD float At(std::size_t row, std::uint32_t column) const {
    if (offsets == nullptr) return column < n_columns ? Cell(row, column) : kMissing;
    auto const end = offsets[row + 1];
    auto const found = PartitionPoint(offsets[row], end,
                                      [&](std::uint64_t i) { return entries[i].column < column; });
    return found < end && entries[found].column == column ? entries[found].value : kMissing;
  }

  /// Calls `visit(column, value)` for the values that `row` has, by ascending column.
  template <typename Visit>
  SHARDWOOD_HD void ForEachValue(std::size_t row, Visit const& visit) const {
    if (offsets != nullptr) {
      for (auto i = offsets[row]; i < offsets[row + 1]; ++i)
        visit(entries[i].column, entries[i].value);
      return;
    }
    for (std::uint32_t column = 0; column < n_columns; ++column) {
      auto const value = Cell(row, column);
      if (!IsNan(value)) visit(column, value);
    }
  }
};

/// Whether to store a matrix as a dense array: only if at least one cell in eight has a value.
constexpr bool IsWorthDense(std::size_t n_rows, std::size_t n_columns, std::size_t n_values) {
  constexpr std::size_t kMostCellsPerValue = 8;
  return n_rows * n_columns <= n_values * kMostCellsPerValue;
}

class RawMatrix {
 public:
  /// Loads all of `source`, densely if that is worth it.
  RawMatrix(LayoutPtr layout, RowSource const& source);
  /// Dense, with room for this many columns, and no values until `Load`.
  RawMatrix(LayoutPtr layout, std::size_t n_columns);
  /// Takes over dense values.
  explicit RawMatrix(Column<float> dense);
  /// Holds no values, and reads the dense `bins` that `source` decodes. They must outlive it.
  RawMatrix(BinnedMatrix const& bins, RowSource const& source);

  /// Whether a matrix that has loaded `source` is dense.
  static bool LoadsDensely(RowSource const& source);
  /// About how many bytes each row takes in a matrix that has loaded `source`.
  static std::size_t BytesPerRow(RowSource const& source);

  /// Replaces the values by these columns of `source`, which must fit in the room that was made.
  /// Unless `checksum` is null, they are also added to it.
  void Load(RowSource const& source, ColumnRange columns, PassChecksum* checksum);

  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  [[nodiscard]] std::size_t Columns() const { return n_columns_; }
  /// See `RowSource::DecodedFrom`.
  [[nodiscard]] FeatureSummary const* DecodedFrom() const { return decoded_from_; }
  /// Absent if the values are dense.
  [[nodiscard]] RaggedColumn<Entry> const& Sparse() const { return sparse_; }
  /// All rows of a rank, whose stream must be current.
  [[nodiscard]] RawView On(int rank) const;
  [[nodiscard]] bool ReadsBins() const { return bins_ != nullptr; }

  /// Not for one that `ReadsBins`, which is quicker made anew.
  void Reshard(LayoutPtr const& layout);
  void HandOver(StreamHandover& handover);

 private:
  LayoutPtr layout_;
  std::size_t n_columns_;
  Column<float> dense_;
  RaggedColumn<Entry> sparse_;
  FeatureSummary const* decoded_from_ = nullptr;
  BinnedMatrix const* bins_ = nullptr;
  std::vector<Buffer<std::uint32_t>> bin_starts_;  ///< [rank]
  std::vector<Buffer<float>> bin_values_;          ///< [rank]
};

}  // namespace shardwood

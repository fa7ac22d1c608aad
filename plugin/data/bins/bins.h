// A matrix's features as bin numbers, which is all that tree growth reads.
//
// Dense bins are stored twice. Histograms read all features of a row, and want them row by row.
// Partitioning reads one feature of many rows, and wants them feature by feature. Large matrices
// with long rows are stored once: see `IsWorthTransposing`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "data/cuts.h"
#include "data/layout/column.h"
#include "data/layout/ragged_column.h"
#include "data/raw.h"

namespace shardwood {

/// The bin of a missing value. A dense cell stores as many of its bits as it has room for.
constexpr std::uint32_t kMissingBin = 0xFFFFFFFF;

enum class BinFormat : std::uint8_t {
  kBytes,   ///< Dense, one byte a cell.
  kShorts,  ///< Dense, two bytes a cell.
  /// For each row, the ascending bins of the values that it has. These bins are numbered through
  /// all features, while a dense cell counts from 0 within its feature.
  kSparse,
};

/// One shard's bins. In the dense formats, a code beyond the feature's bins means missing.
struct BinsView {
  BinFormat format;
  std::uint32_t stride;  ///< Cells in a row of `rows`, padding included.
  std::size_t pitch;     ///< Cells from one feature to the next in `features`.
  std::uint32_t step;    ///< Cells from one row to the next in `features`.
  void const* rows;      ///< [row][feature], for histograms.
  /// [feature][row], for partitioning. Without a second copy, this is `rows` again.
  void const* features;
  std::uint64_t const* offsets;  ///< Sparse: into `entries`, one a row and then the end.
  std::uint32_t const* entries;

  /// The bin of `row`, counted from 0 within `feature`, whose bins start at `first_bin`. For a
  /// missing value, it is some number beyond the feature's bins.
  template <BinFormat kFormat>
  [[nodiscard]] SHARDWOOD_HD std::uint32_t CodeAt(std::size_t row, std::uint32_t feature,
                                                  std::uint32_t first_bin) const {
    if constexpr (kFormat == BinFormat::kBytes) {
      return static_cast<std::uint8_t const*>(features)[feature * pitch + row * step];
    } else if constexpr (kFormat == BinFormat::kShorts) {
      return static_cast<std::uint16_t const*>(features)[feature * pitch + row * step];
    } else {
      auto const end = offsets[row + 1];
      auto const found = PartitionPoint(offsets[row], end,
                                        [&](std::uint64_t i) { return entries[i] < first_bin; });
      return found < end ? entries[found] - first_bin : kMissingBin;
    }
  }
};

/// The number of cells in a dense row. It is a multiple of 16, because each thread of the histogram
/// kernel reads that many. That kernel is quickest on rows that fill whole 32-byte memory sectors,
/// so a row of more than 16 columns is padded to those if that adds at most 16 cells.
inline std::size_t PaddedColumns(std::size_t n_columns) {
  bool const fills_sectors = n_columns > 16 && RoundUp(n_columns, 32) - n_columns <= 16;
  return RoundUp(n_columns, fills_sectors ? 32 : 16);
}

/// Whether resident dense bins have a second copy, feature by feature. It makes a round 8 to 19%
/// quicker, but gains next to nothing on very long rows. It is made as long as the memory that it
/// takes keeps a job below XGBoost's own peak: for short rows, and for a matrix that is not large.
constexpr bool IsWorthTransposing(std::size_t n_rows, std::size_t n_columns,
                                  std::size_t cell_bytes) {
  auto const row_bytes = n_columns * cell_bytes;
  return row_bytes <= 32 || (n_columns < 512 && n_rows * row_bytes <= std::size_t{384} << 20);
}

/// Calls `work` with `format` as a compile-time constant.
template <typename Work>
void DispatchFormat(BinFormat format, Work const& work) {
  if (format == BinFormat::kBytes) {
    work(std::integral_constant<BinFormat, BinFormat::kBytes>{});
  } else if (format == BinFormat::kShorts) {
    work(std::integral_constant<BinFormat, BinFormat::kShorts>{});
  } else {
    work(std::integral_constant<BinFormat, BinFormat::kSparse>{});
  }
}

/// The bin of `value`, which is not missing, among a feature's `n_bins` cuts.
SHARDWOOD_HD inline std::uint32_t FindBin(float value, float const* cuts, std::uint32_t n_bins,
                                          bool categorical) {
  if (categorical) return static_cast<std::uint32_t>(value);
  // A binary search in which no branch depends on the data, so that the CPU mispredicts none.
  std::uint32_t first = 0;
  for (auto size = n_bins; size > 1; size -= size / 2) {
    first += cuts[first + size / 2 - 1] <= value ? size / 2 : 0;
  }
  return first;
}

/// Receives consecutive rows of a rank, from its row `first` on. The rank's stream is current.
using RowsVisit = std::function<void(int rank, Stream&, std::size_t first, RawView const& rows)>;

class BinnedMatrix {
 public:
  /// Each call of `pass` must visit every row once. If `starts` is given, the bins are sparse. If
  /// it is null, the format follows from `summary`, and sparse bins take one more pass to count
  /// them.
  BinnedMatrix(LayoutPtr layout, FeatureSummary summary,
               std::function<void(RowsVisit const&)> const& pass,
               RaggedColumn<std::uint32_t>::Starts starts);

  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  [[nodiscard]] FeatureSummary const& Summary() const { return *summary_; }
  /// The same, for use after these bins may have been dropped.
  [[nodiscard]] std::shared_ptr<FeatureSummary const> SharedSummary() const { return summary_; }
  [[nodiscard]] BinFormat Format() const { return format_; }
  /// Whether they are dense, and `IsWorthTransposing`.
  [[nodiscard]] bool IsTransposed() const;

  /// The bytes of the dense cells, row by row. Absent if the bins are sparse.
  [[nodiscard]] Column<std::uint8_t> const& ByRow() const { return by_row_; }

  /// Names these bins at these addresses on these streams, and nothing else in the process. A cache
  /// of views and buffers stays valid as long as the version is the same. Each move starts a new
  /// version. Going to another context's streams and back again restores the old one.
  [[nodiscard]] std::uint64_t Version() const { return version_; }
  /// The shard's stream must be current.
  [[nodiscard]] BinsView On(Shard const& shard) const;

  void Reshard(LayoutPtr const& layout);
  void HandOver(StreamHandover& handover);

 private:
  /// Makes the feature-by-feature copy of dense bins on each rank that lacks it.
  void Transpose();

  LayoutPtr layout_;
  std::shared_ptr<FeatureSummary const> summary_;
  BinFormat format_;
  std::uint32_t stride_;
  std::uint64_t version_;
  /// The version on the streams of each context that has had the bins since they last moved.
  std::map<ExecutionContext const*, std::uint64_t> versions_;
  Column<std::uint8_t> by_row_;
  /// The transposed copy of each buffer of `by_row_`, keyed by that buffer's device and address. A
  /// buffer that survives a move thus finds its copy again, even under another rank.
  std::map<std::pair<Device*, void const*>, Buffer<std::uint8_t>> by_feature_;
  RaggedColumn<std::uint32_t> sparse_;
};

}  // namespace shardwood

// A matrix's features as bin numbers, which is all that tree growth reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "data/layout/column.h"
#include "data/layout/ragged.h"
#include "data/raw.h"
#include "data/input/source.h"

namespace shardwood {

/// The bin of a missing value. In narrower storage it is the largest code of that width.
constexpr std::uint32_t kMissingBin = 0xFFFFFFFF;

enum class BinFormat : std::uint8_t {
  kBytes,   ///< Dense, one byte a cell.
  kShorts,  ///< Dense, two bytes a cell.
  kSparse,  ///< For each row, the ascending matrix-wide bin numbers of the values that it has.
};

/// One shard's bins. In the dense formats, a code beyond the feature's bins means missing.
struct BinsView {
  BinFormat format;
  std::uint32_t stride;  ///< Cells in a row of `rows`, padding included.
  std::size_t pitch;     ///< Cells from one feature to the next in `features`.
  std::uint32_t step;    ///< Cells from one row to the next in `features`.
  void const* rows;      ///< [row][feature], for histograms.
  void const* features;  ///< For routing rows: [feature][row], or `rows` again if streamed.
  std::uint64_t const* offsets;
  std::uint32_t const* entries;

  /// The bin of `row` within `feature`, whose bins start at `first_bin`, or a code beyond them.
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

/// The cells in a dense row. The histogram kernel reads 16 a thread, and is quickest on rows of
/// whole 32-byte sectors, which are worth 16 cells of padding.
inline std::size_t PaddedColumns(std::size_t n_columns) {
  bool const fills_sectors = n_columns > 16 && RoundUp(n_columns, 32) - n_columns <= 16;
  return RoundUp(n_columns, fills_sectors ? 32 : 16);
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
  // No branch depends on the data, which matters on the CPU.
  std::uint32_t first = 0;
  for (auto size = n_bins; size > 1; size -= size / 2) {
    first += cuts[first + size / 2 - 1] <= value ? size / 2 : 0;
  }
  return first;
}

/// What a scan of all values says about each feature.
struct FeatureSummary {
  Cuts cuts;
  std::vector<std::uint8_t> categorical;
  std::vector<std::uint8_t> has_missing;
  std::size_t n_values = 0;
};

/// Takes some of a rank's rows, the first of which is its row `first`, under its device's scope.
using RowsVisit = std::function<void(int rank, Stream&, std::size_t first, RawView const& rows)>;

class BinnedMatrix {
 public:
  /// `pass` visits each row once. `starts` may be null, unless the bins are to be sparse for sure.
  BinnedMatrix(LayoutPtr layout, FeatureSummary summary,
               std::function<void(RowsVisit const&)> const& pass,
               Ragged<std::uint32_t>::Starts starts);

  [[nodiscard]] LayoutPtr const& Rows() const { return layout_; }
  [[nodiscard]] FeatureSummary const& Summary() const { return summary_; }
  [[nodiscard]] BinFormat Format() const { return format_; }

  /// Process-wide unique, and new after each move. Views of another version are stale.
  [[nodiscard]] std::uint64_t Version() const { return version_; }
  /// The shard's device must be current.
  [[nodiscard]] BinsView On(Shard const& shard) const;

  void Reshard(LayoutPtr const& layout);

 private:
  /// Makes the second copy of dense bins, on the devices that have not kept theirs.
  void Transpose();

  LayoutPtr layout_;
  FeatureSummary summary_;
  BinFormat format_;
  std::uint32_t stride_;
  std::uint64_t version_;
  Column<std::uint8_t> by_row_;
  std::map<std::pair<Stream const*, void const*>, Buffer<std::uint8_t>>
      by_feature_;  ///< By their source.
  Ragged<std::uint32_t> sparse_;
};

}  // namespace shardwood

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "data/bins.h"
#include "runtime/for_each.h"

namespace shardwood {
namespace {

std::uint64_t NextVersion() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

BinFormat ChooseFormat(RawMatrix const& raw, FeatureSummary const& summary) {
  if (raw.Sparse()) return BinFormat::kSparse;
  std::size_t most_codes = 0;
  for (std::size_t feature = 0; feature < raw.Columns(); ++feature) {
    most_codes = std::max<std::size_t>(most_codes,
                                       summary.cuts.Bins(feature) + summary.has_missing[feature]);
  }
  if (most_codes <= 1 << 8) return BinFormat::kBytes;
  return most_codes <= 1 << 16 ? BinFormat::kShorts : BinFormat::kSparse;
}

struct CutsView {
  std::uint32_t const* starts;
  float const* values;
  std::uint8_t const* categorical;

  [[nodiscard]] SHARDWOOD_HD std::uint32_t Bin(std::uint32_t feature, float value) const {
    return FindBin(value, values + starts[feature], starts[feature + 1] - starts[feature],
                   categorical[feature] != 0);
  }
};

/// Bins 16 cells of one row. Neighbouring items are neighbouring rows, within tiles of 64.
template <typename Code>
struct BinDense {
  static constexpr std::size_t kCells = 16;
  static constexpr std::size_t kTileRows = 64;
  RawView raw;
  CutsView cuts;
  std::size_t stride;
  Code* by_row;
  Code* by_feature;

  [[nodiscard]] std::size_t Items() const {
    return RoundUp(raw.n_rows, kTileRows) * stride / kCells;
  }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const tile = item / kTileRows;
    auto const row = tile / (stride / kCells) * kTileRows + item % kTileRows;
    auto const first = static_cast<std::uint32_t>(tile % (stride / kCells) * kCells);
    if (row >= raw.n_rows) return;
    for (auto feature = first; feature < first + kCells; ++feature) {
      auto const value = raw.At(row, feature);
      auto const code = static_cast<Code>(IsNan(value) ? kMissingBin : cuts.Bin(feature, value));
      by_row[row * stride + feature] = code;
      if (feature < raw.n_columns) by_feature[feature * raw.n_rows + row] = code;
    }
  }
};

struct BinSparse {
  RawView raw;
  CutsView cuts;
  std::uint64_t const* offsets;
  std::uint32_t* entries;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto* out = entries + offsets[row];
    raw.ForEachValue(row, [&](std::uint32_t feature, float value) {
      *out++ = cuts.starts[feature] + cuts.Bin(feature, value);
    });
  }
};

struct CountValues {
  RawView raw;
  std::uint64_t* counts;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    std::uint64_t count = 0;
    raw.ForEachValue(row, [&](std::uint32_t, float) { ++count; });
    counts[row] = count;
  }
};

Ragged<std::uint32_t>::Starts RowStarts(RawMatrix const& raw) {
  if (raw.Sparse()) return raw.Sparse().GlobalStarts();
  Column<std::uint64_t> const counts{raw.Rows(), 1};
  raw.Rows()->Devices().Run([&](int rank, Device& device) {
    ForEach(device, raw.On(rank).n_rows, CountValues{raw.On(rank), counts.On(rank)});
  });
  auto starts = std::make_shared<std::vector<std::uint64_t>>(1, 0);
  for (auto const count : counts.ToHost()) starts->push_back(starts->back() + count);
  return starts;
}

template <typename Code>
void FillDense(Device& device, RawView raw, CutsView cuts, std::size_t stride, void* by_row,
               void* by_feature) {
  BinDense<Code> const body{raw, cuts, stride, static_cast<Code*>(by_row),
                            static_cast<Code*>(by_feature)};
  ForEach(device, body.Items(), body, 1024);
}

}  // namespace

BinnedMatrix::BinnedMatrix(RawMatrix const& raw, FeatureSummary summary)
    : layout_{raw.Rows()},
      summary_{std::move(summary)},
      format_{ChooseFormat(raw, summary_)},
      // The histogram kernel reads 16 cells a thread, and 32 features a block.
      stride_{static_cast<std::uint32_t>(RoundUp(raw.Columns(), raw.Columns() <= 16 ? 16 : 32))},
      version_{NextVersion()} {
  if (format_ == BinFormat::kSparse) {
    sparse_ = {layout_, RowStarts(raw)};
  } else {
    std::size_t const cell_bytes = format_ == BinFormat::kBytes ? 1 : 2;
    by_row_ = {layout_, stride_ * cell_bytes};
    by_feature_ = {layout_, cell_bytes, raw.Columns()};
  }
  layout_->Devices().Run([&](int rank, Device& device) {
    Buffer<std::uint32_t> const starts{device, summary_.cuts.starts};
    Buffer<float> const values{device, summary_.cuts.values};
    Buffer<std::uint8_t> const categorical{device, summary_.categorical};
    CutsView const cuts{starts.Data(), values.Data(), categorical.Data()};
    auto const view = raw.On(rank);
    if (format_ == BinFormat::kSparse) {
      ForEach(device, view.n_rows,
              BinSparse{view, cuts, sparse_.Offsets(rank), sparse_.Items(rank)}, 256);
    } else {
      auto const fill =
          format_ == BinFormat::kBytes ? FillDense<std::uint8_t> : FillDense<std::uint16_t>;
      fill(device, view, cuts, stride_, by_row_.On(rank), by_feature_.On(rank));
    }
  });
}

std::size_t BinnedMatrix::Bytes() const {
  if (sparse_) return summary_.n_values * sizeof(std::uint32_t);
  return layout_->Rows() * (by_row_.Width() + by_feature_.Width() * by_feature_.Planes());
}

BinsView BinnedMatrix::On(Shard const& shard) const {
  return {format_,
          stride_,
          layout_->RowsOn(shard.rank),
          by_row_.On(shard),
          by_feature_.On(shard),
          sparse_ ? sparse_.Offsets(shard.rank) + shard.offset : nullptr,
          sparse_.Items(shard.rank)};
}

void BinnedMatrix::Reshard(LayoutPtr const& layout) {
  version_ = NextVersion();
  by_row_.Reshard(layout);
  by_feature_.Reshard(layout);
  sparse_.Reshard(layout);
  layout_ = layout;
}

}  // namespace shardwood

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "data/bins/bins.h"
#include "runtime/for_each.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

std::uint64_t NextVersion() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

/// The narrowest format that fits. A feature with missing values needs a code beyond its bins.
BinFormat ChooseFormat(std::size_t n_rows, FeatureSummary const& summary) {
  auto const n_columns = summary.cuts.Features();
  if (n_columns == 0 || !IsWorthDense(n_rows, n_columns, summary.n_values))
    return BinFormat::kSparse;
  std::size_t most_codes = 0;
  for (std::size_t feature = 0; feature < n_columns; ++feature) {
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

struct DeviceCuts {
  Buffer<std::uint32_t> starts;
  Buffer<float> values;
  Buffer<std::uint8_t> categorical;

  [[nodiscard]] CutsView View() const { return {starts.Data(), values.Data(), categorical.Data()}; }
};

/// Bins four neighbouring cells of one row. They are stored with one instruction, because spilled
/// rows lie in host memory, where each store of a kernel crosses the bus. Padding gets the code for
/// a missing value.
template <typename Code>
struct BinDense {
  static constexpr std::uint32_t kCells = 4;
  struct alignas(kCells * sizeof(Code)) Cells {
    Code codes[kCells];
  };
  RawView raw;
  CutsView cuts;
  std::size_t stride;
  Code* by_row;

  [[nodiscard]] std::size_t Items() const { return raw.n_rows * stride / kCells; }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const row = item * kCells / stride;
    auto const first = static_cast<std::uint32_t>(item * kCells - row * stride);
    Cells cells{};
#pragma unroll
    for (std::uint32_t i = 0; i < kCells; ++i) {
      auto const value = raw.At(row, first + i);
      cells.codes[i] = static_cast<Code>(IsNan(value) ? kMissingBin : cuts.Bin(first + i, value));
    }
    reinterpret_cast<Cells*>(by_row)[item] = cells;
  }
};

/// Copies 16 cells of one row into the feature-by-feature copy. A tile is these 16 features of 64
/// rows. Consecutive items are consecutive rows of a tile, so that a warp writes contiguous memory.
template <typename Code>
struct TransposeCells {
  static constexpr std::size_t kCells = 16;
  static constexpr std::size_t kTileRows = 64;
  std::size_t n_rows;
  std::size_t n_features;
  std::size_t stride;
  Code const* by_row;
  Code* by_feature;

  [[nodiscard]] std::size_t Items() const { return RoundUp(n_rows, kTileRows) * stride / kCells; }

  SHARDWOOD_HD void operator()(std::size_t item) const {
    auto const tile = item / kTileRows;
    auto const row = tile / (stride / kCells) * kTileRows + item % kTileRows;
    auto const first = tile % (stride / kCells) * kCells;
    if (row >= n_rows) return;
    for (auto feature = first; feature < std::min(n_features, first + kCells); ++feature) {
      by_feature[feature * n_rows + row] = by_row[row * stride + feature];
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
      // A row has more values than were counted only if the source has changed between passes.
      // Stay within the row: `PassChecksum` refuses that source when this pass ends.
      if (out == entries + offsets[row + 1]) return;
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

/// Takes a pass over the rows to count the values of each.
RaggedColumn<std::uint32_t>::Starts CountRowStarts(
    LayoutPtr const& layout, std::function<void(RowsVisit const&)> const& pass) {
  Column<std::uint64_t> const counts{layout, 1};
  pass([&](int rank, Stream& stream, std::size_t first, RawView const& rows) {
    ForEach(stream, rows.n_rows, CountValues{rows, counts.On(rank) + first}, 256);
  });
  auto starts = std::make_shared<std::vector<std::uint64_t>>(1, 0);
  for (auto const count : counts.ToHost()) starts->push_back(starts->back() + count);
  return starts;
}

/// Calls `work` with a value of the type of a dense format's cells.
template <typename Work>
void DispatchCode(BinFormat format, Work const& work) {
  if (format == BinFormat::kBytes) {
    work(std::uint8_t{});
  } else {
    work(std::uint16_t{});
  }
}

}  // namespace

BinnedMatrix::BinnedMatrix(LayoutPtr layout, FeatureSummary summary,
                           std::function<void(RowsVisit const&)> const& pass,
                           RaggedColumn<std::uint32_t>::Starts starts)
    : layout_{std::move(layout)},
      summary_{std::make_shared<FeatureSummary const>(std::move(summary))},
      format_{starts ? BinFormat::kSparse : ChooseFormat(layout_->TotalRows(), *summary_)},
      stride_{static_cast<std::uint32_t>(PaddedColumns(summary_->cuts.Features()))},
      version_{NextVersion()} {
  NvtxRange const range{"bin"};
  if (format_ == BinFormat::kSparse) {
    sparse_ = {layout_, starts ? std::move(starts) : CountRowStarts(layout_, pass)};
  } else {
    std::size_t const cell_bytes = format_ == BinFormat::kBytes ? 1 : 2;
    by_row_ = {layout_, stride_ * cell_bytes};
  }
  std::vector<DeviceCuts> cuts(layout_->Devices().Size());
  layout_->Devices().Run([&](int rank, Stream& stream) {
    cuts[rank] = {{stream, summary_->cuts.starts},
                  {stream, summary_->cuts.values},
                  {stream, summary_->categorical}};
  });
  pass([&](int rank, Stream& stream, std::size_t first, RawView const& rows) {
    if (format_ == BinFormat::kSparse) {
      ForEach(
          stream, rows.n_rows,
          BinSparse{rows, cuts[rank].View(), sparse_.Offsets(rank) + first, sparse_.Items(rank)},
          256);
      return;
    }
    DispatchCode(format_, [&]<typename Code>(Code) {
      BinDense<Code> const body{rows, cuts[rank].View(), stride_,
                                reinterpret_cast<Code*>(by_row_.On(rank)) + first * stride_};
      ForEach(stream, body.Items(), body, 2048);
    });
  });
  cuts.clear();
  Transpose();
}

bool BinnedMatrix::IsTransposed() const {
  return by_row_ &&
         IsWorthTransposing(layout_->Rows(), summary_->cuts.Features(), by_row_.Width() / stride_);
}

void BinnedMatrix::Transpose() {
  if (!IsTransposed()) return;
  auto& group = layout_->Devices();
  // After a move, a device whose rows are unchanged still has the same buffer in `by_row_`, and so
  // finds its old copy here. All other copies are freed before the new ones are allocated.
  decltype(by_feature_) kept;
  std::vector<Buffer<std::uint8_t>*> copies;
  for (int rank = 0; rank < group.Size(); ++rank) {
    StreamScope const scope{group.At(rank)};
    std::pair const source{group.Members()[rank], by_row_.On(rank)};
    copies.push_back(&(kept[source] = std::move(by_feature_[source])));
  }
  by_feature_.clear();
  group.Run([&](int rank, Stream& stream) {
    if (stream.IsSpill() || copies[rank]->Size() > 0) return;
    DispatchCode(format_, [&]<typename Code>(Code) {
      auto const n_rows = layout_->RowsOn(rank);
      *copies[rank] = {stream, n_rows * summary_->cuts.Features() * sizeof(Code)};
      TransposeCells<Code> const body{n_rows, summary_->cuts.Features(), stride_,
                                      reinterpret_cast<Code const*>(by_row_.On(rank)),
                                      reinterpret_cast<Code*>(copies[rank]->Data())};
      ForEach(stream, body.Items(), body, 1024);
    });
  });
  by_feature_ = std::move(kept);
}

BinsView BinnedMatrix::On(Shard const& shard) const {
  BinsView view{.format = format_,
                .stride = stride_,
                .pitch = 1,
                .step = stride_,
                .rows = by_row_.On(shard),
                .features = by_row_.On(shard)};
  auto const& stream = layout_->Devices().At(shard.rank);
  if (sparse_) {
    view.offsets = sparse_.Offsets(shard.rank) + shard.offset;
    view.entries = sparse_.Items(shard.rank);
  } else if (!stream.IsSpill() && IsTransposed()) {
    view.pitch = layout_->RowsOn(shard.rank);
    view.step = 1;
    view.features = by_feature_.at({&stream.GetDevice(), by_row_.On(shard.rank)}).Data() +
                    shard.offset * (by_row_.Width() / stride_);
  }
  return view;
}

void BinnedMatrix::Reshard(LayoutPtr const& layout) {
  version_ = NextVersion();
  versions_.clear();
  by_row_.Reshard(layout);
  sparse_.Reshard(layout);
  layout_ = layout;
  Transpose();
}

void BinnedMatrix::HandOver(StreamHandover& handover) {
  auto layout = handover.NewLayout(layout_);
  if (layout == layout_) return;
  auto& context = layout->Devices().GetContext();
  versions_[&layout_->Devices().GetContext()] = version_;
  version_ = versions_.try_emplace(&context, NextVersion()).first->second;
  layout_ = std::move(layout);
  by_row_.HandOver(handover);
  sparse_.HandOver(handover);
  for (auto& [source, copy] : by_feature_) copy.SetStream(context.On(*source.first));
}

}  // namespace shardwood

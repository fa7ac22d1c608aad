#include "data/raw.h"

#include <memory>
#include <utility>
#include <vector>

#include "data/bins/bins.h"
#include "data/input/pass_checksum.h"
#include "data/input/pieces.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

/// Takes two passes: one to count the entries of each row, and one to upload them.
RaggedColumn<Entry> LoadSparse(LayoutPtr const& layout, RowSource const& source) {
  auto starts = std::make_shared<std::vector<std::uint64_t>>(1, 0);
  source.ForEachPage([&](HostPage const& page) {
    for (std::size_t row = 0; row < page.Rows(); ++row) {
      starts->push_back(starts->back() + page.Row(row).size());
    }
  });
  RaggedColumn<Entry> entries{layout, starts};
  source.ForEachPage([&](HostPage const& page) {
    entries.Upload({page.entries + page.offsets.front(), page.entries + page.offsets.back()},
                   (*starts)[page.first_row]);
  });
  return entries;
}

}  // namespace

bool RawMatrix::LoadsDensely(RowSource const& source) {
  return source.Columns() > 0 && IsWorthDense(source.Rows(), source.Columns(), source.Values());
}

RawMatrix::RawMatrix(LayoutPtr layout, RowSource const& source)
    : layout_{std::move(layout)},
      n_columns_{source.Columns()},
      decoded_from_{source.DecodedFrom()} {
  NvtxRange const range{"load values"};
  if (LoadsDensely(source)) {
    dense_ = {layout_, n_columns_};
    Load(source, {0, n_columns_}, nullptr);
  } else {
    sparse_ = LoadSparse(layout_, source);
  }
}

RawMatrix::RawMatrix(LayoutPtr layout, std::size_t n_columns)
    : layout_{std::move(layout)}, n_columns_{n_columns}, dense_{layout_, n_columns} {}

RawMatrix::RawMatrix(Column<float> dense)
    : layout_{dense.Rows()}, n_columns_{dense.Width()}, dense_{std::move(dense)} {}

RawMatrix::RawMatrix(BinnedMatrix const& bins, RowSource const& source)
    : layout_{bins.Rows()},
      n_columns_{source.Columns()},
      decoded_from_{source.DecodedFrom()},
      bins_{&bins} {
  auto const values = source.ValueOfEachBin();
  for (int rank = 0; rank < layout_->Devices().Size(); ++rank) {
    bin_starts_.emplace_back(layout_->Devices().At(rank), bins.Summary().cuts.starts);
    bin_values_.emplace_back(layout_->Devices().At(rank), values);
  }
}

RawView RawMatrix::On(int rank) const {
  RawView view{layout_->RowsOn(rank), n_columns_, dense_.On(rank), sparse_.Offsets(rank),
               sparse_.Items(rank)};
  if (ReadsBins()) {
    view.coded = {bins_->ByRow().On(rank), bins_->ByRow().Width(),
                  bins_->Format() == BinFormat::kShorts, bin_starts_[rank].Data(),
                  bin_values_[rank].Data()};
  }
  return view;
}

std::size_t RawMatrix::BytesPerRow(RowSource const& source) {
  if (LoadsDensely(source)) return source.Columns() * sizeof(float);
  return sizeof(std::uint64_t) + source.Values() * sizeof(Entry) / (source.Rows() + 1);
}

void RawMatrix::Load(RowSource const& source, ColumnRange columns, PassChecksum* checksum) {
  n_columns_ = columns.count;
  ForEachPiece(*layout_, source, columns, &dense_, [&](Piece const& piece) {
    if (checksum != nullptr) checksum->Add(piece, columns.first);
  });
}

void RawMatrix::Reshard(LayoutPtr const& layout) {
  dense_.Reshard(layout);
  sparse_.Reshard(layout);
  layout_ = layout;
}

void RawMatrix::HandOver(StreamHandover& handover) {
  layout_ = handover.NewLayout(layout_);
  dense_.HandOver(handover);
  sparse_.HandOver(handover);
  if (!ReadsBins()) return;
  SetStreams(*layout_, &bin_starts_);
  SetStreams(*layout_, &bin_values_);
}

}  // namespace shardwood

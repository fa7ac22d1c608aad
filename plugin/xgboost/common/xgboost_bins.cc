#include "xgboost/common/xgboost_bins.h"

#include <algorithm>
#include <utility>

#include "data/bins/decode.h"
#include "data/input/gpu_reader.h"
#include "data/input/sparse_rows.h"
#include "runtime/math.h"
#include "src/data/ellpack_page.h"
#include "src/data/gradient_index.h"
#include "src/tree/param.h"
#include "xgboost/common/ellpack.h"

namespace shardwood::adapter {
namespace {

xgboost::BatchParam BinsOfSize(int max_bin) {
  return {max_bin, xgboost::tree::TrainParam::DftSparseThreshold()};
}

/// Whether a matrix without raw values has its bins on a GPU, as only a CUDA build's can.
bool IsBinnedOnGpu(xgboost::DMatrix const& matrix) {
  return matrix.PageExists<xgboost::EllpackPage>();
}

/// Copies one page of bins from a GPU. We do not ask the matrix for its own copy in host memory,
/// for two reasons. That copy would last as long as the matrix. And its cells would have only one
/// byte, too few for some bins, unless the first caller to ask for it had named `max_bin`.
std::shared_ptr<xgboost::GHistIndexMatrix> CopyToHost(xgboost::Context const* cpu,
                                                      xgboost::MetaInfo const& info,
                                                      xgboost::EllpackPage const& page) {
  auto const& starts = page.Cuts().Ptrs();
  std::uint32_t most_bins = 1;
  for (std::size_t i = 1; i < starts.size(); ++i) {
    most_bins = std::max(most_bins, starts[i] - starts[i - 1]);
  }
  // XGBoost can only convert a page that is a whole matrix. So a page of external memory is made
  // to look like one: it gets a shape of its own, and starts at row 0 until this function returns.
  xgboost::MetaInfo page_info;
  page_info.num_row_ = page.Size();
  page_info.num_nonzero_ = std::min<std::size_t>(info.num_nonzero_, page.Size() * info.num_col_);
  auto const restore = [first_row = page.BaseRowId()](xgboost::EllpackPage* moved) {
    moved->SetBaseRowId(first_row);
  };
  std::unique_ptr<xgboost::EllpackPage, decltype(restore)> const moved{
      const_cast<xgboost::EllpackPage*>(&page), restore};
  moved->SetBaseRowId(0);
  return std::make_shared<xgboost::GHistIndexMatrix>(cpu, page_info, page,
                                                     BinsOfSize(static_cast<int>(most_bins)));
}

}  // namespace

void XGBoostBins::ForEachPageOnHost(Visit const& visit) const {
  if (host_copy_) return visit(*host_copy_, 0);
  auto const cpu = ctx_->MakeCPU();
  if (!IsBinnedOnGpu(*matrix_)) {
    for (auto const& page : matrix_->GetBatches<xgboost::GHistIndexMatrix>(&cpu, {})) {
      visit(page, page.base_rowid);
    }
    return;
  }
  for (auto const& page : matrix_->GetBatches<xgboost::EllpackPage>(matrix_->Ctx(), {})) {
    auto copy = CopyToHost(&cpu, matrix_->Info(), page);
    visit(*copy, page.BaseRowId());
    if (page.Size() == matrix_->Info().num_row_) host_copy_ = std::move(copy);
  }
}

void XGBoostBins::ForEachPage(std::vector<std::uint8_t> const& categorical,
                              Recoding const& recoding,
                              std::function<void(HostPage const&)> const& visit) const {
  ForEachPageOnHost([&](xgboost::GHistIndexMatrix const& page, std::size_t first_row) {
    auto const of_bin = EntryOfEachBin({page.cut.Ptrs(), page.cut.Values()}, categorical, recoding);
    auto const size_of = [&](std::size_t row) { return page.row_ptr[row + 1] - page.row_ptr[row]; };
    auto const read = [&](std::size_t row, std::span<Entry> out) {
      for (std::size_t i = 0; i < out.size(); ++i)
        out[i] = of_bin[page.index[page.row_ptr[row] + i]];
    };
    ForEachSortedPage(first_row, page.Size(), categorical.size(), size_of, read, visit);
  });
}

void XGBoostBins::ForEachChunkOnGpu(std::vector<std::uint8_t> const& categorical,
                                    Recoding const& recoding,
                                    std::function<void(Chunk const&)> const& visit) const {
  auto const cpu = ctx_->MakeCPU();
  std::size_t index = 0;
  for (auto const& page : matrix_->GetBatches<xgboost::EllpackPage>(matrix_->Ctx(), {})) {
    if (page.Size() == 0) continue;
    Cuts const cuts{page.Cuts().Ptrs(), page.Cuts().Values()};
    auto const bins = LocateEllpack(&cpu, page);
    WithGpuReader(matrix_->Ctx()->Ordinal(), [&](Stream& reader) {
      VisitPackedBins(reader, bins, cuts, EntryOfEachBin(cuts, categorical, recoding),
                      {index++, page.BaseRowId(), page.Size()}, visit);
    });
  }
}

void XGBoostBins::ForEachChunk(std::vector<std::uint8_t> const& categorical,
                               Recoding const& recoding,
                               std::function<void(Chunk const&)> const& visit) const {
  if (matrix_->Ctx()->IsCUDA() && IsBinnedOnGpu(*matrix_) && CanLocateEllpack() &&
      VisibleGpus() > 0) {
    return ForEachChunkOnGpu(categorical, recoding, visit);
  }
  std::size_t index = 0;
  ForEachPageOnHost([&](xgboost::GHistIndexMatrix const& page, std::size_t first_row) {
    auto const of_bin = EntryOfEachBin({page.cut.Ptrs(), page.cut.Values()}, categorical, recoding);
    auto const read = [&](std::size_t begin, std::size_t end, ColumnRange columns, float* out) {
      std::fill_n(out, (end - begin) * columns.count, kMissing);
      for (auto row = begin; row < end; ++row, out += columns.count) {
        // A dense page has each column in its place.
        auto const first = page.row_ptr[row] + (page.IsDense() ? columns.first : 0);
        auto const last = page.IsDense() ? first + columns.count : page.row_ptr[row + 1];
        for (auto i = first; i < last; ++i) {
          auto const entry = of_bin[page.index[i]];
          if (auto const k = entry.column - columns.first; k < columns.count) out[k] = entry.value;
        }
      }
    };
    if (page.Size() > 0) visit({index++, first_row, page.Size(), nullptr, read});
  });
}

Cuts XGBoostBins::ExistingCuts(int max_bin) const {
  Cuts cuts;
  auto const wanted = BinsOfSize(max_bin);
  // All pages have the same cuts, but an iterator over external memory must run to its end.
  if (IsBinnedOnGpu(*matrix_)) {
    for (auto const& page : matrix_->GetBatches<xgboost::EllpackPage>(matrix_->Ctx(), wanted)) {
      if (cuts.values.empty()) cuts = {page.Cuts().Ptrs(), page.Cuts().Values()};
    }
    return cuts;
  }
  auto const cpu = ctx_->MakeCPU();
  for (auto const& page : matrix_->GetBatches<xgboost::GHistIndexMatrix>(&cpu, wanted)) {
    if (cuts.values.empty()) cuts = {page.cut.Ptrs(), page.cut.Values()};
  }
  return cuts;
}

}  // namespace shardwood::adapter

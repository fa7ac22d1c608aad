#include "host/host_arrays.h"

#include <algorithm>
#include <any>
#include <memory>
#include <vector>

#include "runtime/error.h"
#include "runtime/math.h"
#include "runtime/threads.h"
#include "src/data/proxy_dmatrix.h"

namespace shardwood::host {
namespace {

namespace data = xgboost::data;

template <typename Adapter>
Adapter const* As(std::any const& held) {
  auto const* adapter = std::any_cast<std::shared_ptr<Adapter>>(&held);
  return adapter != nullptr ? adapter->get() : nullptr;
}

template <typename Batch, typename Recode>
void StreamDense(Batch const& batch, float missing, Recode const& recode,
                 predict::Stream const& stream) {
  stream.Run([&, missing](std::size_t begin, std::size_t end, float* out) {
    auto const n_columns = batch.NumCols();
    for (auto row = begin; row < end; ++row, out += n_columns) {
      auto const line = batch.GetLine(row);
      for (std::size_t column = 0; column < n_columns; ++column) {
        auto const value = line.GetElement(column).value;
        out[column] = value == missing ? kMissing : recode(column, value);
      }
    }
  });
}

/// Fills `out` with a row's entries by ascending column. Of two for one column, the later counts.
template <typename Line>
void ReadSparseRow(Line const& line, std::size_t n_columns, float missing, std::span<Entry> out) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    auto const cell = line.GetElement(i);
    if (cell.column_idx >= n_columns) {
      Fail("Row ", cell.row_idx, " of the CSR matrix has the column index ",
           static_cast<std::int64_t>(cell.column_idx), ", but there are ", n_columns, " columns.");
    }
    out[i] = {static_cast<std::uint32_t>(cell.column_idx),
              cell.value == missing ? kMissing : cell.value};
  }
  if (!std::ranges::is_sorted(out, {}, &Entry::column)) {
    std::ranges::stable_sort(out, {}, &Entry::column);
  }
  for (auto i = out.size(); i > 1; --i) {
    if (out[i - 2].column == out[i - 1].column) out[i - 2] = out[i - 1];
  }
}

void StreamSparse(data::CSRArrayAdapterBatch const& batch, float missing,
                  predict::Stream const& stream) {
  constexpr std::size_t kPageSize = std::size_t{1} << 22;
  std::vector<std::uint64_t> offsets;
  std::vector<Entry> entries;
  for (std::size_t begin = 0, end = 0; begin < batch.NumRows(); begin = end) {
    for (offsets = {0}; end < batch.NumRows() && offsets.back() + offsets.size() < kPageSize;
         ++end) {
      auto const size = batch.GetLine(end).Size();
      if (static_cast<std::int64_t>(size) < 0)
        Fail("The CSR matrix's indptr falls at row ", end, ".");
      offsets.push_back(offsets.back() + size);
    }
    entries.resize(offsets.back());
    ParallelFor(end - begin, 512, [&](std::size_t row) {
      ReadSparseRow(batch.GetLine(begin + row), batch.NumCols(), missing,
                    std::span{entries}.subspan(offsets[row], offsets[row + 1] - offsets[row]));
    });
    stream.Run(HostPage{begin, offsets, entries.data()});
  }
}

}  // namespace

Recoding RecodingOf(xgboost::Context const* ctx, data::ColumnarAdapter const& frame,
                    xgboost::CatContainer const& model_categories) {
  if (!model_categories.HasCategorical()) return {};
  auto const cpu = ctx->MakeCPU();
  auto const names = frame.Cats();
  return {{names.feature_segments.begin(), names.feature_segments.end()},
          std::get<1>(xgboost::cpu_impl::MakeCatAccessor(&cpu, names, &model_categories))};
}

bool StreamHostArray(xgboost::Context const* ctx, xgboost::DMatrix const& proxy, float missing,
                     xgboost::CatContainer const& model_categories, predict::Stream const& stream) {
  auto const* borrower = dynamic_cast<data::DMatrixProxy const*>(&proxy);
  if (borrower == nullptr) Fail("In-place prediction takes only a proxy DMatrix.");
  auto const held = borrower->Adapter();
  auto const unchanged = [](std::size_t, float value) { return value; };
  if (auto const* array = As<data::ArrayAdapter>(held)) {
    StreamDense(array->Value(), missing, unchanged, stream);
  } else if (auto const* csr = As<data::CSRArrayAdapter>(held)) {
    StreamSparse(csr->Value(), missing, stream);
  } else if (auto const* frame = As<data::ColumnarAdapter>(held)) {
    StreamDense(frame->Value(), missing, RecodingOf(ctx, *frame, model_categories), stream);
  } else {
    return false;
  }
  return true;
}

}  // namespace shardwood::host

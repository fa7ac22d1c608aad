#include "host/host_arrays.h"

#include <algorithm>
#include <any>
#include <memory>
#include <type_traits>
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

void StreamArray(data::ArrayAdapterBatch const& batch, float missing,
                 predict::Stream const& stream) {
  // The batch hands out its cells only one by one, looking up their type each time. Its one member
  // has the same address.
  using Array = xgboost::ArrayInterface<2>;
  static_assert(std::is_standard_layout_v<data::ArrayAdapterBatch> &&
                sizeof(batch) == sizeof(Array));
  auto const& array = reinterpret_cast<Array const&>(batch);
  array.DispatchCall([&](auto const* cells) {
    stream.Run([cells, missing, n_columns = array.shape[1], down = array.strides[0],
                across = array.strides[1]](std::size_t begin, std::size_t end, float* out) {
      if (across == 1 && down == n_columns) {  // One long loop is much quicker than many short.
        std::transform(cells + begin * down, cells + end * down, out,
                       [missing](auto cell) { return ToValue(cell, missing); });
        return;
      }
      for (auto row = begin; row < end; ++row, out += n_columns) {
        for (std::size_t column = 0; column < n_columns; ++column) {
          out[column] = ToValue(cells[row * down + column * across], missing);
        }
      }
    });
  });
}

void StreamFrame(data::ColumnarAdapter const& frame, float missing, Recoding const& recoding,
                 predict::Stream const& stream) {
  auto const columns = frame.Columns();
  stream.Run([&](std::size_t begin, std::size_t end, float* out) {
    for (std::size_t index = 0; index < columns.size(); ++index) {
      auto const& column = columns[index];
      column.DispatchCall([&](auto const* cells) {
        for (auto row = begin; row < end; ++row) {
          bool const present = column.valid.Data() == nullptr || column.valid.Check(row);
          out[(row - begin) * columns.size() + index] =
              present ? recoding(index, ToValue(cells[row * column.strides[0]], missing))
                      : kMissing;
        }
      });
    }
  });
}

/// Fills `out` with a row's entries by ascending column.
template <typename Line>
void ReadSparseRow(Line const& line, std::size_t n_columns, float missing, std::span<Entry> out) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    auto const cell = line.GetElement(i);
    if (cell.column_idx >= n_columns) {
      Fail("Row ", cell.row_idx, " of the CSR matrix has the column index ",
           static_cast<std::int64_t>(cell.column_idx), ", but there are ", n_columns, " columns.");
    }
    out[i] = {static_cast<std::uint32_t>(cell.column_idx), ToValue(cell.value, missing)};
  }
  if (!std::ranges::is_sorted(out, {}, &Entry::column)) std::ranges::sort(out, {}, &Entry::column);
  if (auto const twice = std::ranges::adjacent_find(out, {}, &Entry::column); twice != out.end()) {
    Fail("Row ", line.GetElement(0).row_idx, " of the CSR matrix has two entries for column ",
         twice->column, ". Call sum_duplicates() on it.");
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

bool StreamHostArray(xgboost::Context const* ctx, xgboost::DMatrix const& proxy, float missing,
                     xgboost::CatContainer const& model_categories, predict::Stream const& stream) {
  auto const* borrower = dynamic_cast<data::DMatrixProxy const*>(&proxy);
  if (borrower == nullptr) Fail("In-place prediction takes only a proxy DMatrix.");
  auto const held = borrower->Adapter();
  if (auto const* array = As<data::ArrayAdapter>(held)) {
    StreamArray(array->Value(), missing, stream);
  } else if (auto const* csr = As<data::CSRArrayAdapter>(held)) {
    StreamSparse(csr->Value(), missing, stream);
  } else if (auto const* frame = As<data::ColumnarAdapter>(held)) {
    StreamFrame(*frame, missing, RecodingOf(ctx, frame->Cats(), model_categories), stream);
  } else {
    return false;
  }
  return true;
}

}  // namespace shardwood::host

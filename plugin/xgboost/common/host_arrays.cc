#include "xgboost/common/host_arrays.h"

#include <algorithm>
#include <any>
#include <array>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "data/input/chunk_arrays.h"
#include "runtime/error.h"
#include "runtime/math.h"
#include "runtime/threads.h"
#include "src/data/proxy_dmatrix.h"
#include "xgboost/common/dmatrix.h"
#include "xgboost/common/model_view.h"

namespace shardwood::adapter {
namespace {

namespace data = xgboost::data;

template <typename Adapter>
Adapter const* As(std::any const& held) {
  auto const* adapter = std::any_cast<std::shared_ptr<Adapter>>(&held);
  return adapter != nullptr ? adapter->get() : nullptr;
}

/// XGBoost's own `DispatchCall` will not do here. Compiled without CUDA, as the adapter is, it
/// reads float16 as float32, and an XGBoost with CUDA does hand out float16.
template <std::int32_t kDimensions>
api::ArrayBlock BlockOf(xgboost::ArrayInterface<kDimensions> const& array) {
  using enum predict::ValueType;
  struct Cell {
    predict::ValueType type;
    std::size_t size;
  };
  // In the order of `xgboost::ArrayInterfaceHandler::Type`.
  constexpr auto kCells = std::to_array<Cell>({{kFloat16, 2},
                                               {kFloat32, 4},
                                               {kFloat64, 8},
                                               {kLongDouble, sizeof(long double)},
                                               {kInt8, 1},
                                               {kInt16, 2},
                                               {kInt32, 4},
                                               {kInt64, 8},
                                               {kUint8, 1},
                                               {kUint16, 2},
                                               {kUint32, 4},
                                               {kUint64, 8}});
  auto const cell = kCells.at(array.type);
  auto const stride = [&](int axis) {
    return static_cast<std::int64_t>(array.strides[axis] * cell.size);
  };
  return {.first = {static_cast<std::byte const*>(array.data), stride(0), cell.type,
                    array.valid.Data()},
          .step = stride(kDimensions - 1),
          .n_rows = array.shape[0],
          .n_columns = kDimensions == 1 ? 1 : array.shape[kDimensions - 1],
          .what = "The data"};
}

std::vector<api::ArrayBlock> BlocksOf(data::ArrayAdapterBatch const& batch) {
  // The batch hands out its cells only one by one. Its one member has the same address.
  using Array = xgboost::ArrayInterface<2>;
  static_assert(std::is_standard_layout_v<data::ArrayAdapterBatch> &&
                sizeof(batch) == sizeof(Array));
  return {BlockOf(reinterpret_cast<Array const&>(batch))};
}

std::vector<api::ArrayBlock> BlocksOf(data::ColumnarAdapter const& frame) {
  std::vector<api::ArrayBlock> blocks;
  for (auto const& column : frame.Columns()) blocks.push_back(BlockOf(column));
  return blocks;
}

void StreamDense(std::vector<api::ArrayBlock> blocks, float missing, api::Recoding recoding,
                 predict::HostRowPipeline const& pipeline) {
  auto const arrays =
      api::ChunkArrays::Dense(std::move(blocks), nullptr, missing, std::move(recoding));
  pipeline.Run([&, n_columns = arrays.Columns()](std::size_t begin, std::size_t end, float* out) {
    arrays.Read(begin, end, {0, n_columns}, out);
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
    out[i] = {static_cast<std::uint32_t>(cell.column_idx), api::ToValue(cell.value, missing)};
  }
  if (!std::ranges::is_sorted(out, {}, &Entry::column)) std::ranges::sort(out, {}, &Entry::column);
  if (auto const twice = std::ranges::adjacent_find(out, {}, &Entry::column); twice != out.end()) {
    Fail("Row ", line.GetElement(0).row_idx, " of the CSR matrix has two entries for column ",
         twice->column, ". Call sum_duplicates() on it.");
  }
}

void StreamSparse(data::CSRArrayAdapterBatch const& batch, float missing,
                  predict::HostRowPipeline const& pipeline) {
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
    pipeline.Run(HostPage{begin, offsets, entries.data()});
  }
}

}  // namespace

bool PredictHostArray(api::Predictor const& predictor, xgboost::gbm::GBTreeModel const& model,
                      api::TreeSelection trees, xgboost::DMatrix const& proxy, float missing,
                      std::vector<float>* out) {
  auto const* borrower = dynamic_cast<data::DMatrixProxy const*>(&proxy);
  if (borrower == nullptr) Fail("In-place prediction takes only a proxy DMatrix.");
  auto const held = borrower->Adapter();
  auto const* const array = As<data::ArrayAdapter>(held);
  auto const* const csr = As<data::CSRArrayAdapter>(held);
  auto const* const frame = As<data::ColumnarAdapter>(held);
  if (array == nullptr && csr == nullptr && frame == nullptr) return false;
  auto const feed = [&](predict::HostRowPipeline const& pipeline) {
    if (csr != nullptr) return StreamSparse(csr->Value(), missing, pipeline);
    if (array != nullptr) return StreamDense(BlocksOf(array->Value()), missing, {}, pipeline);
    StreamDense(BlocksOf(*frame), missing, RecodingOf(model.Ctx(), frame->Cats(), *model.Cats()),
                pipeline);
  };
  predictor.PredictInPlace(TreeModelView{model}, trees, FieldsOf(proxy.Info()),
                           proxy.Info().num_col_, feed, out);
  return true;
}

}  // namespace shardwood::adapter

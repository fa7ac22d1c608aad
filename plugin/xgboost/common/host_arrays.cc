#include "xgboost/common/host_arrays.h"

#include <any>
#include <array>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "data/input/sparse_rows.h"
#include "data/input/table.h"
#include "runtime/error.h"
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

/// Describes an array that XGBoost has parsed. We map its type ourselves, and do not use XGBoost's
/// `DispatchCall`. The adapter is compiled without CUDA, where that function reads float16 as
/// float32, but an XGBoost that was built with CUDA does hand us float16.
template <std::int32_t kDimensions>
ArrayBlock BlockOf(xgboost::ArrayInterface<kDimensions> const& array) {
  using enum ValueType;
  struct Cell {
    ValueType type;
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
          .n_columns = kDimensions == 1 ? 1 : array.shape[kDimensions - 1]};
}

std::vector<ArrayBlock> BlocksOf(data::ArrayAdapterBatch const& batch) {
  // The batch hands out its cells only one by one, which is slow, and keeps its array private. That
  // array is its only member, so it lies at the batch's own address.
  using Array = xgboost::ArrayInterface<2>;
  static_assert(std::is_standard_layout_v<data::ArrayAdapterBatch> &&
                sizeof(batch) == sizeof(Array));
  return {BlockOf(reinterpret_cast<Array const&>(batch))};
}

std::vector<ArrayBlock> BlocksOf(data::ColumnarAdapter const& frame) {
  std::vector<ArrayBlock> blocks;
  for (auto const& column : frame.Columns()) blocks.push_back(BlockOf(column));
  return blocks;
}

void PredictSparse(data::CSRArrayAdapterBatch const& batch, float missing,
                   predict::HostRowPipeline const& pipeline) {
  auto const n_columns = batch.NumCols();
  // An entry whose value is `missing` stays in the page as NaN, which prediction treats as absent.
  auto const read = [&](std::size_t row, std::span<Entry> out) {
    auto const line = batch.GetLine(row);
    for (std::size_t i = 0; i < out.size(); ++i) {
      auto const cell = line.GetElement(i);
      out[i] = {CheckedColumn(row, static_cast<std::int64_t>(cell.column_idx), n_columns),
                ToValue(cell.value, missing)};
    }
  };
  ForEachSortedPage(
      0, batch.NumRows(), n_columns, [&](std::size_t row) { return batch.GetLine(row).Size(); },
      read, [&](HostPage const& page) { pipeline.Run(page); });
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
    if (csr != nullptr) return PredictSparse(csr->Value(), missing, pipeline);
    if (array != nullptr) {
      return pipeline.Run(Table{"The data", BlocksOf(array->Value()), missing});
    }
    auto recoding = RecodingOf(model.Ctx(), frame->Cats(), *model.Cats());
    pipeline.Run(Table{"The data", BlocksOf(*frame), missing, std::move(recoding)});
  };
  predictor.PredictInPlace(TreeModelView{model}, trees, FieldsOf(proxy.Info()),
                           proxy.Info().num_col_, feed, out);
  return true;
}

}  // namespace shardwood::adapter

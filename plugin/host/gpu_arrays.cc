#include "host/gpu_arrays.h"

#include <xgboost/json.h>
#include <xgboost/learner.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "host/c_api.h"
#include "host/host_arrays.h"
#include "host/model_reader.h"
#include "host/session.h"
#include "host/wrappers.h"
#include "runtime/error.h"
#include "shardwood/predict.h"
#include "src/gbm/gbtree_model.h"

namespace shardwood::host {
namespace {

using predict::Table;
using predict::ValueType;
using xgboost::get;
using xgboost::IsA;
using xgboost::Json;

/// Null if `object` lacks `key`, or has null there.
Json const* Find(Json const& object, char const* key) {
  auto const& members = get<xgboost::Object const>(object);
  auto const found = members.find(key);
  return found == members.end() || IsA<xgboost::Null>(found->second) ? nullptr : &found->second;
}

Json const& Need(Json const& object, char const* key) {
  auto const* value = Find(object, key);
  if (value == nullptr) Fail("ShardwoodPredictFromCudaArray needs the key \"", key, "\".");
  return *value;
}

std::int64_t Integer(Json const& value) { return get<xgboost::Integer const>(value); }

std::vector<std::int64_t> Integers(Json const& list) {
  std::vector<std::int64_t> values;
  for (auto const& value : get<xgboost::Array const>(list)) values.push_back(Integer(value));
  return values;
}

std::pair<ValueType, std::int64_t> TypeAndSize(std::string const& name, char const* what) {
  static std::map<std::string, ValueType> const kTypes{
      {"<f2", ValueType::kFloat16}, {"<f4", ValueType::kFloat32}, {"<f8", ValueType::kFloat64},
      {"|i1", ValueType::kInt8},    {"<i2", ValueType::kInt16},   {"<i4", ValueType::kInt32},
      {"<i8", ValueType::kInt64},   {"|u1", ValueType::kUint8},   {"<u2", ValueType::kUint16},
      {"<u4", ValueType::kUint32},  {"<u8", ValueType::kUint64},  {"|b1", ValueType::kUint8}};
  auto const found = kTypes.find(name);
  if (found == kTypes.end()) {
    Fail(what, " has the unsupported dtype ", name, ". Convert it to float32.");
  }
  return {found->second, name.back() - '0'};
}

/// Reads array interfaces, and notes what must be checked and awaited on the GPU.
class InterfaceReader {
 public:
  Table Read(Json const& arrays, char const* what) {
    Table table;
    if (!IsA<xgboost::Array>(arrays)) {
      Append(arrays, what, &table);
      return table;
    }
    for (auto const& column : get<xgboost::Array const>(arrays)) Append(column, what, &table);
    return table;
  }

  void CheckAndWait([[maybe_unused]] Device& gpu) const {
#if SHARDWOOD_CUDA
    DeviceScope const scope{gpu};
    for (auto const& [pointer, what] : pointers_) predict::gpu::CheckOwnership(gpu, pointer, what);
    for (auto const stream : streams_) predict::gpu::WaitForStream(gpu, stream);
#endif
  }

 private:
  std::byte const* Address(Json const& array, bool is_read, char const* what) {
    auto const number = Integer(get<xgboost::Array const>(Need(array, "data")).at(0));
    auto const* address = std::bit_cast<std::byte const*>(number);
    auto const* stream = Find(array, "stream");
    streams_.insert(stream != nullptr ? Integer(*stream) : 0);
    if (is_read) pointers_.emplace_back(address, what);
    return address;
  }

  void Append(Json const& array, char const* what, Table* table) {
    auto const [type, size] = TypeAndSize(get<xgboost::String const>(Need(array, "typestr")), what);
    auto shape = Integers(Need(array, "shape"));
    auto const n_axes = shape.size();
    if (n_axes < 1 || n_axes > 2) Fail(what, " has ", n_axes, " dimensions instead of 1 or 2.");
    shape.resize(2, 1);
    if (shape[0] < 0 || shape[1] < 0) Fail(what, " has a negative size.");
    std::vector<std::int64_t> strides{shape[1] * size, size};
    if (auto const* given = Find(array, "strides")) {
      strides = Integers(*given);
      if (strides.size() != n_axes)
        Fail(what, " has ", strides.size(), " strides for ", n_axes, " dimensions.");
      strides.resize(2, size);
    }
    if (!table->columns.empty() && std::cmp_not_equal(table->n_rows, shape[0])) {
      Fail(what, " has columns of ", table->n_rows, " and of ", shape[0], " rows.");
    }
    table->n_rows = shape[0];
    bool const is_read = shape[0] > 0 && shape[1] > 0;
    auto const* const data = Address(array, is_read, what);
    if ((std::bit_cast<std::int64_t>(data) | strides[0] | strides[1]) % size != 0) {
      Fail(what, " is not aligned to its dtype. Pass a copy.");
    }
    std::uint8_t const* present = nullptr;
    if (auto const* mask = Find(array, "mask")) {
      if (shape[1] != 1 || get<xgboost::String const>(Need(*mask, "typestr")).substr(1) != "t1") {
        Fail(what, " has a mask that is not one column's bit field. Put NaN in its place.");
      }
      present = reinterpret_cast<std::uint8_t const*>(Address(*mask, is_read, what));
    }
    for (std::int64_t column = 0; column < shape[1]; ++column) {
      table->columns.push_back({data + column * strides[1], strides[0], type, present});
    }
  }

  std::vector<std::pair<void const*, char const*>> pointers_;
  std::set<std::int64_t> streams_;
};

xgboost::Learner& Configured(BoosterHandle booster) {
  if (booster == nullptr) Fail("A Shardwood function was given a null booster.");
  auto& learner = *static_cast<xgboost::Learner*>(booster);
  learner.Configure();
  return learner;
}

Link LinkFor(xgboost::Learner const& learner, bool output_margin) {
  auto const link = output_margin ? Link::kIdentity : LinkOfBooster(learner.Ctx());
  if (!link) Fail("Shardwood cannot apply this objective's transform on a GPU. Predict margins.");
  return *link;
}

float* CheckedResult(Table const& out, std::size_t n_rows, std::size_t width) {
  auto const* dense = predict::AsDense(out);
  if (out.n_rows != n_rows || out.columns.size() != width || (n_rows > 0 && dense == nullptr)) {
    Fail("The result must be a C-ordered float32 array of ", n_rows, " x ", width, " values.");
  }
  return const_cast<float*>(dense);
}

void PredictFromCudaArray(xgboost::Learner& learner, Json const& request) {
  if (!Session::OfShardBooster(learner.Ctx())) {
    Fail("ShardwoodPredictFromCudaArray needs a booster with tree_method=shard_hist.");
  }
  auto const type = Integer(Need(request, "type"));
  if (type != 0 && type != 1) Fail("The prediction type is ", type, ", but must be 0 or 1.");
  auto const arrays = std::make_shared<GpuArrays>();
  auto& call = arrays->call;
  InterfaceReader reader;
  call.link = LinkFor(learner, type == 1);
  call.rows = reader.Read(Need(request, "data"), "The data");
  auto const& missing = Need(request, "missing");
  call.rows.missing = IsA<xgboost::Integer>(missing) ? static_cast<float>(Integer(missing))
                                                     : get<xgboost::Number const>(missing);
  if (auto const* margins = Find(request, "base_margin")) {
    call.base_margins = reader.Read(*margins, "base_margin");
  }
  if (auto const* names = Find(request, "categories")) {
    arrays->categories = get<xgboost::String const>(*names);
  }
  call.out = CheckedResult(reader.Read(Need(request, "out"), "The result"), call.rows.n_rows,
                           PredictionWidth(call.link, learner.Groups()));
  call.owner = &Device::Gpu(static_cast<int>(Integer(Need(request, "device"))));
  reader.CheckAndWait(*call.owner);

  arrays->Info().num_row_ = call.rows.n_rows;
  arrays->Info().num_col_ = call.rows.columns.size();
  xgboost::HostDeviceVector<float>* unused = nullptr;
  learner.InplacePredict(arrays, xgboost::PredictionType::kMargin, call.rows.missing, &unused,
                         static_cast<int>(Integer(Need(request, "iteration_begin"))),
                         static_cast<int>(Integer(Need(request, "iteration_end"))));
}

}  // namespace

predict::ResidentCall const& GpuArrays::For(xgboost::gbm::GBTreeModel const& model) {
  call.base_scores = BaseScores(model);
  if (auto const& margins = call.base_margins;
      margins &&
      (margins->n_rows != call.rows.n_rows || margins->columns.size() != call.base_scores.size())) {
    Fail("Invalid shape of base_margin. Expected: (", call.rows.n_rows, ", ",
         call.base_scores.size(), "), got (", margins->n_rows, ", ", margins->columns.size(), ").");
  }
  if (categories.empty()) return call;
  xgboost::data::ColumnarAdapter const names{categories};
  auto& columns = call.rows.columns;
  if (names.NumColumns() != columns.size()) {
    Fail("The data has ", columns.size(), " columns, and its categories ", names.NumColumns(), ".");
  }
  auto recoding = RecodingOf(model.Ctx(), names, *model.Cats());
  for (std::size_t i = 0; i + 1 < recoding.starts.size(); ++i) {
    columns[i].first_code = recoding.starts[i];
    columns[i].n_codes = recoding.starts[i + 1] - recoding.starts[i];
  }
  call.rows.codes = std::move(recoding.codes);
  return call;
}

XGB_DLL int ShardwoodPredictionWidth(BoosterHandle booster, int output_margin,
                                     bst_ulong* out_width) {
  return Guarded([&] {
    auto const& learner = Configured(booster);
    if (out_width == nullptr) Fail("ShardwoodPredictionWidth was given a null pointer.");
    *out_width = Session::OfShardBooster(learner.Ctx())
                     ? PredictionWidth(LinkFor(learner, output_margin != 0), learner.Groups())
                     : 0;
  });
}

XGB_DLL int ShardwoodPredictFromCudaArray(BoosterHandle booster, char const* request) {
  return Guarded([&] {
    if (request == nullptr) Fail("ShardwoodPredictFromCudaArray was given a null pointer.");
    PredictFromCudaArray(Configured(booster), Json::Load(xgboost::StringView{request}));
  });
}

}  // namespace shardwood::host

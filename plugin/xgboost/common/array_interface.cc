#include "xgboost/common/array_interface.h"

#include <bit>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/error.h"
#include "xgboost/common/c_api.h"

namespace shardwood::adapter {
namespace {

using xgboost::get;
using xgboost::Json;

/// `name` is a NumPy type string such as "<f4": the byte order, the kind, and the size in bytes.
ValueType TypeNamed(std::string const& name, char const* what) {
  static std::map<std::string, ValueType> const kTypes{
      {"f2", ValueType::kFloat16}, {"f4", ValueType::kFloat32}, {"f8", ValueType::kFloat64},
      {"i1", ValueType::kInt8},    {"i2", ValueType::kInt16},   {"i4", ValueType::kInt32},
      {"i8", ValueType::kInt64},   {"u1", ValueType::kUint8},   {"u2", ValueType::kUint16},
      {"u4", ValueType::kUint32},  {"u8", ValueType::kUint64},  {"b1", ValueType::kUint8}};
  auto const found = name.empty() || name[0] == '>' ? kTypes.end() : kTypes.find(name.substr(1));
  if (found == kTypes.end()) {
    Fail(what, " has the unsupported dtype ", name, ". Convert it to float32.");
  }
  return found->second;
}

std::byte const* AddressOf(Json const& array) {
  auto const& data = get<xgboost::Array const>(Required(array, "data"));
  return std::bit_cast<std::byte const*>(AsCount(data.at(0)));
}

std::int64_t StreamNamedBy(Json const& array) {
  auto const* const stream = Optional(array, "stream");
  return stream != nullptr ? get<xgboost::Integer const>(*stream) : 0;
}

/// `what` names the array in errors.
ArrayBlock ParseArray(Json const& array, char const* what) {
  auto const& name = get<xgboost::String const>(Required(array, "typestr"));
  auto const type = TypeNamed(name, what);
  std::int64_t const size = name.back() - '0';
  auto const& shape = get<xgboost::Array const>(Required(array, "shape"));
  if (shape.empty() || shape.size() > 2) {
    Fail(what, " has ", shape.size(), " dimensions instead of 1 or 2.");
  }
  auto const n_columns = shape.size() > 1 ? AsCount(shape[1]) : 1;
  ArrayBlock block{.first = {AddressOf(array), size * static_cast<std::int64_t>(n_columns), type},
                   .step = size,
                   .n_rows = AsCount(shape[0]),
                   .n_columns = n_columns,
                   .cuda_stream = StreamNamedBy(array)};
  if (auto const* given = Optional(array, "strides")) {
    auto const& strides = get<xgboost::Array const>(*given);
    if (strides.size() != shape.size()) {
      Fail(what, " has ", strides.size(), " strides for ", shape.size(), " dimensions.");
    }
    block.first.stride = get<xgboost::Integer const>(strides[0]);
    if (shape.size() > 1) block.step = get<xgboost::Integer const>(strides[1]);
  }
  // `size` is a power of two, so it divides all three numbers if it divides their bitwise or.
  if ((std::bit_cast<std::int64_t>(block.first.data) | block.first.stride | block.step) % size !=
      0) {
    Fail(what, " is not aligned to its dtype. Pass a copy.");
  }
  if (auto const* mask = Optional(array, "mask")) {
    if (n_columns != 1 || !get<xgboost::String const>(Required(*mask, "typestr")).ends_with("t1")) {
      Fail(what, " has a mask that is not one column's bit field. Put NaN in its place.");
    }
    block.first.present = reinterpret_cast<std::uint8_t const*>(AddressOf(*mask));
    block.mask_cuda_stream = StreamNamedBy(*mask);
  }
  return block;
}

std::vector<ArrayBlock> ParseArrays(Json const& arrays, char const* what) {
  if (!xgboost::IsA<xgboost::Array>(arrays)) return {ParseArray(arrays, what)};
  std::vector<ArrayBlock> blocks;
  for (auto const& array : get<xgboost::Array const>(arrays)) {
    blocks.push_back(ParseArray(array, what));
  }
  return blocks;
}

}  // namespace

Json ParseJson(char const* text) { return Json::Load(xgboost::StringView{&Deref(text)}); }

Json const* Optional(Json const& object, char const* key) {
  auto const& members = get<xgboost::Object const>(object);
  auto const found = members.find(key);
  return found == members.end() || xgboost::IsA<xgboost::Null>(found->second) ? nullptr
                                                                              : &found->second;
}

Json const& Required(Json const& object, char const* key) {
  if (auto const* value = Optional(object, key)) return *value;
  Fail("This call needs the key \"", key, "\".");
}

std::size_t AsCount(Json const& number) {
  auto const value = get<xgboost::Integer const>(number);
  if (value < 0) Fail("A size is ", value, ", but must not be negative.");
  return value;
}

Table ParseTable(Json const& arrays, char const* name, float missing, Recoding recoding) {
  return {name, ParseArrays(arrays, name), missing, std::move(recoding)};
}

Device* OwnerOf(Json const& description, Table const& table) {
  auto const* const ordinal = Optional(description, "device");
  if (ordinal == nullptr || table.n_rows == 0) return nullptr;
  return &Device::Gpu(static_cast<int>(AsCount(*ordinal)));
}

ChunkArrays ParseChunk(ExecutionContext& context, Json const& description, float missing,
                       Recoding recoding) {
  if (auto const* csr = Optional(description, "csr")) {
    return ChunkArrays::Csr(ParseArrays(*csr, "The data"), missing);
  }
  auto table =
      ParseTable(Required(description, "arrays"), "The data", missing, std::move(recoding));
  auto* const owner = OwnerOf(description, table);
  return ChunkArrays::Dense(context, std::move(table), owner);
}

}  // namespace shardwood::adapter

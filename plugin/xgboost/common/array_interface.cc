#include "xgboost/common/array_interface.h"

#include <bit>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/error.h"

namespace shardwood::adapter {
namespace {

using api::ArrayBlock;
using predict::ValueType;
using xgboost::get;
using xgboost::Json;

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

}  // namespace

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
                   .what = what,
                   .stream = StreamNamedBy(array)};
  if (auto const* given = Optional(array, "strides")) {
    auto const& strides = get<xgboost::Array const>(*given);
    if (strides.size() != shape.size()) {
      Fail(what, " has ", strides.size(), " strides for ", shape.size(), " dimensions.");
    }
    block.first.stride = get<xgboost::Integer const>(strides[0]);
    if (shape.size() > 1) block.step = get<xgboost::Integer const>(strides[1]);
  }
  if ((std::bit_cast<std::int64_t>(block.first.data) | block.first.stride | block.step) % size !=
      0) {
    Fail(what, " is not aligned to its dtype. Pass a copy.");
  }
  if (auto const* mask = Optional(array, "mask")) {
    if (n_columns != 1 || !get<xgboost::String const>(Required(*mask, "typestr")).ends_with("t1")) {
      Fail(what, " has a mask that is not one column's bit field. Put NaN in its place.");
    }
    block.first.present = reinterpret_cast<std::uint8_t const*>(AddressOf(*mask));
    block.mask_stream = StreamNamedBy(*mask);
  }
  return block;
}

api::ChunkArrays ParseChunk(Json const& description, float missing, api::Recoding recoding) {
  auto const* const csr = Optional(description, "csr");
  std::vector<ArrayBlock> blocks;
  for (auto const& array :
       get<xgboost::Array const>(csr != nullptr ? *csr : Required(description, "arrays"))) {
    blocks.push_back(ParseArray(array, "An array"));
  }
  if (csr != nullptr) return api::ChunkArrays::Csr(blocks, missing);
  auto const* const ordinal = Optional(description, "device");
  auto* const owner = ordinal != nullptr && blocks.at(0).n_rows > 0
                          ? &Device::Gpu(static_cast<int>(AsCount(*ordinal)))
                          : nullptr;
  return api::ChunkArrays::Dense(std::move(blocks), owner, missing, std::move(recoding));
}

}  // namespace shardwood::adapter

// One of XGBoost's matrices, as an adapter presents it for the length of a call.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "data/fields.h"
#include "data/input/source.h"
#include "data/matrix.h"

namespace shardwood::api {

/// All of a matrix but its features, which a `RowSource` gives.
struct MatrixView {
  std::shared_ptr<ShardedMatrix> shards;  ///< They live as long as the matrix.
  HostFields fields;
  std::size_t n_columns = 0;
  std::size_t n_values = 0;  ///< How many are not missing.
};

/// Makes the reader of a matrix's features. That can fail, for example on an unknown category. In a
/// distributed job it must then fail inside `RunCollectively`, so that the other workers hear of
/// it.
using OpenRows = std::function<std::unique_ptr<RowSource>()>;

}  // namespace shardwood::api

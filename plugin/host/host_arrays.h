// Arrays, data frames and CSR matrices in host memory, read in place.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include "host/dmatrix.h"
#include "predict/stream.h"

namespace shardwood::host {

template <typename T>
float ToValue(T cell, float missing) {
  auto const value = static_cast<float>(cell);
  return value == missing ? kMissing : value;
}

/// Passes the rows that `proxy` borrows to `stream`. A data frame's categories are recoded to
/// `model_categories`. Returns false if `proxy` holds something else.
bool StreamHostArray(xgboost::Context const* ctx, xgboost::DMatrix const& proxy, float missing,
                     xgboost::CatContainer const& model_categories, predict::Stream const& stream);

}  // namespace shardwood::host

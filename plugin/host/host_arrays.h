// Arrays, data frames and CSR matrices in host memory, read in place.
#pragma once

#include <xgboost/context.h>
#include <xgboost/data.h>

#include "host/dmatrix.h"
#include "predict/stream.h"
#include "src/data/adapter.h"

namespace shardwood::host {

/// From the category codes of `frame` to the model's. Throws for a name that the model lacks.
Recoding RecodingOf(xgboost::Context const* ctx, xgboost::data::ColumnarAdapter const& frame,
                    xgboost::CatContainer const& model_categories);

/// Passes the rows that `proxy` borrows to `stream`. A data frame's categories are recoded to
/// `model_categories`. Returns false if `proxy` holds something else.
bool StreamHostArray(xgboost::Context const* ctx, xgboost::DMatrix const& proxy, float missing,
                     xgboost::CatContainer const& model_categories, predict::Stream const& stream);

}  // namespace shardwood::host

#pragma once

#include "data/source.h"

namespace xgboost::gbm {
struct GBTreeModel;
}

namespace shardwood::host {

/// Throws unless trees [begin, end) send all values of each of `bins` the same way. Null passes.
void CheckResolves(FeatureSummary const* bins, xgboost::gbm::GBTreeModel const& model, int begin,
                   int end);

}  // namespace shardwood::host

#include "host/predictor.h"

#include "runtime/error.h"
namespace shardwood::host {
std::unique_ptr<ShardPredictor> MakePredictor(xgboost::Context const*) { Fail("not built"); }
}  // namespace shardwood::host

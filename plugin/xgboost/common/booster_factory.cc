#include "xgboost/common/booster_factory.h"

#include <utility>

namespace shardwood::adapter {
namespace {

auto const kUpstreamFactory = std::exchange(
    dmlc::Registry<xgboost::GradientBoosterReg>::Get()->__REGISTER_OR_GET__("gbtree").body,
    NewBooster);

}  // namespace

std::unique_ptr<xgboost::GradientBooster> MakeUpstreamBooster(release::ModelShape const* shape,
                                                              xgboost::Context const* ctx) {
  return std::unique_ptr<xgboost::GradientBooster>{kUpstreamFactory(shape, ctx)};
}

}  // namespace shardwood::adapter

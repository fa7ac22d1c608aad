#include "host/updater.h"

#include "runtime/error.h"
namespace shardwood {
class Grower {};
}  // namespace shardwood
namespace shardwood::host {
struct ShardUpdater::HistParam {};
ShardUpdater::ShardUpdater(xgboost::Context const* ctx) : TreeUpdater{ctx} {}
ShardUpdater::~ShardUpdater() = default;
void ShardUpdater::Configure(xgboost::Args const&) {}
void ShardUpdater::LoadConfig(xgboost::Json const&) {}
void ShardUpdater::SaveConfig(xgboost::Json*) const {}
void ShardUpdater::Update(xgboost::tree::TrainParam const*, xgboost::GradientContainer*,
                          xgboost::DMatrix*,
                          xgboost::common::Span<xgboost::HostDeviceVector<xgboost::bst_node_t>>,
                          std::vector<xgboost::RegTree*> const&) {
  Fail("not built");
}
void ShardUpdater::Grow(xgboost::tree::TrainParam const&, xgboost::MetaInfo const&,
                        BinnedMatrix const&, Fields const&, RoundGradients const&,
                        TreeOrder const&) {
  Fail("not built");
}
void Upload(xgboost::GradientContainer const&, LayoutPtr const&, RoundGradients*) {
  Fail("not built");
}
void CheckTrainable(xgboost::MetaInfo const&, Fields const&) {}
}  // namespace shardwood::host

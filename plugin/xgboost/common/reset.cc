// `ShardwoodBoosterReset`, which Python calls in place of `XGBoosterReset`.
//
// Each `xgb.train` ends with a reset, in which XGBoost frees its caches by saving the booster and
// loading it again. For small rounds, that takes up to a fifth as long as growing the trees did. So
// the trees are set aside meanwhile, and single leaves take their places.
#include <memory>
#include <utility>
#include <vector>

#include "xgboost/common/booster_base.h"
#include "xgboost/common/c_api.h"
#include "xgboost/common/learner.h"

namespace shardwood::adapter {
namespace {

using TreeList = std::vector<std::unique_ptr<xgboost::RegTree>>;

BoosterBase* OwnBooster(BoosterHandle handle) {
  auto const* const booster = LearnerParts::Booster(*static_cast<xgboost::Learner*>(handle));
  return const_cast<BoosterBase*>(dynamic_cast<BoosterBase const*>(booster));
}

/// Exchanges each tree of `others` that is not null for the booster's.
void ExchangeTrees(BoosterBase* booster, TreeList* others) {
  for (std::size_t i = 0; i < others->size(); ++i) {
    if ((*others)[i]) std::swap((*others)[i], booster->Trees().at(i));
  }
}

}  // namespace

XGB_DLL int ShardwoodBoosterReset(BoosterHandle handle) {
  TreeList aside;
  auto const status = Guarded([&] {
    ConfiguredLearner(handle);
    auto* const booster = OwnBooster(handle);
    if (booster == nullptr || !booster->State().grows_on_shards) return;
    TreeList leaves;
    for (auto const& tree : booster->Trees()) {
      leaves.push_back(tree->IsMultiTarget()
                           ? nullptr
                           : std::make_unique<xgboost::RegTree>(1, tree->NumFeatures()));
    }
    aside = std::move(leaves);
    ExchangeTrees(booster, &aside);
  });
  if (status != 0) return status;
  auto const reset_status = XGBoosterReset(handle);
  if (aside.empty()) return reset_status;
  auto const back_status = Guarded([&] { ExchangeTrees(&Deref(OwnBooster(handle)), &aside); });
  return reset_status != 0 ? reset_status : back_status;
}

}  // namespace shardwood::adapter

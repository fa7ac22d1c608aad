// Looks inside the learner that a `BoosterHandle` points to.
#pragma once

#include <xgboost/c_api.h>
#include <xgboost/gbm.h>
#include <xgboost/learner.h>
#include <xgboost/metric.h>
#include <xgboost/objective.h>

#include <memory>
#include <vector>

#include "runtime/error.h"

namespace shardwood::adapter {

/// The learner, once it has applied the parameters that were set since its last call.
inline xgboost::Learner& ConfiguredLearner(BoosterHandle booster) {
  if (booster == nullptr) Fail("A Shardwood function was given a null booster.");
  auto& learner = *static_cast<xgboost::Learner*>(booster);
  learner.Configure();
  return learner;
}

/// Never created. Only a subclass may name the learner's protected members.
struct LearnerParts : xgboost::Learner {
  /// Null until the learner is first configured.
  static xgboost::GradientBooster const* Booster(Learner const& learner) {
    return (learner.*&LearnerParts::gbm_).get();
  }
  static xgboost::ObjFunction const* Objective(Learner const& learner) {
    return (learner.*&LearnerParts::obj_).get();
  }
  static std::vector<std::unique_ptr<xgboost::Metric>> const& Metrics(Learner const& learner) {
    return learner.*&LearnerParts::metrics_;
  }
};

}  // namespace shardwood::adapter

// XGBoost 3.4's signatures of an objective's transforms, for `common/objective_wrapper.cc`.
#pragma once

#include <xgboost/objective.h>

#include <optional>

#include "objective/transform.h"

namespace shardwood::adapter::release {

class ObjectiveBase : public xgboost::ObjFunction {
 public:
  using Floats = xgboost::HostDeviceVector<float>;

  void PredTransform(Floats* margins) const final {
    if (!TransformForUser(margins)) Own().PredTransform(margins);
  }

  void EvalTransform(Floats* margins) final {
    if (!TransformForMetrics(margins)) Own().EvalTransform(margins);
  }

 protected:
  /// The objective of XGBoost's that is wrapped.
  [[nodiscard]] virtual xgboost::ObjFunction& Own() const = 0;
  /// Each returns the link that it has applied, or nothing if the booster is not ours.
  virtual std::optional<Link> TransformForUser(Floats* margins) const = 0;
  virtual std::optional<Link> TransformForMetrics(Floats* margins) const = 0;
};

}  // namespace shardwood::adapter::release

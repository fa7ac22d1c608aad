// XGBoost 3.5's signatures of an objective's transforms, for `common/objective_wrapper.cc`.
#pragma once

#include <xgboost/objective.h>

#include <optional>
#include <vector>

#include "objective/transform.h"

namespace shardwood::adapter::release {

class ObjectiveBase : public xgboost::ObjFunction {
 public:
  using Floats = xgboost::HostDeviceVector<float>;
  using Shape = std::vector<xgboost::bst_ulong>;  ///< Rows and outputs.

  Shape PredTransform(Floats* margins, Shape shape) const final {
    auto const link = TransformForUser(margins);
    return link ? After(*link, shape) : Own().PredTransform(margins, shape);
  }

  Shape EvalTransform(Floats* margins, Shape shape) final {
    auto const link = TransformForMetrics(margins);
    return link ? After(*link, shape) : Own().EvalTransform(margins, shape);
  }

 protected:
  /// The objective of XGBoost's that is wrapped.
  [[nodiscard]] virtual xgboost::ObjFunction& Own() const = 0;
  /// Each returns the link that it has applied, or nothing if the booster is not ours.
  virtual std::optional<Link> TransformForUser(Floats* margins) const = 0;
  virtual std::optional<Link> TransformForMetrics(Floats* margins) const = 0;

 private:
  static Shape After(Link link, Shape const& shape) {
    return {shape.at(0), PredictionWidth(link, shape.at(1))};
  }
};

}  // namespace shardwood::adapter::release

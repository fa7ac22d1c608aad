// The objectives whose gradient needs only one margin, its label and its weight: most of reg:*, and
// binary:* and count:poisson. They have one output for each column of labels.
//
// Each is a `PointwiseLoss` of three parts: a rule that computes the gradient, a method for the
// intercept, and the range of labels that it accepts.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/intercepts.h"
#include "objective/pointwise.h"
#include "objective/transform.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

struct SquaredErrorRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    return {(margin - label) * weight, weight};
  }
};

struct LogisticRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const p = Sigmoid(margin);
    return {(p - label) * weight, AtLeast(p * (1 - p), kVanishing) * weight};
  }
};

/// For `kBoundedSteps`, here and below, see `LossRules::bounded_log_link_steps`.
template <bool kBoundedSteps>
struct GammaRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const ratio = label / QuickExp(margin);
    return {(1 - ratio) * weight, (kBoundedSteps ? (2 * ratio + 1) / 3 : ratio) * weight};
  }
};

/// Applies `scale_pos_weight` to a rule.
template <typename Rule>
struct ScalePositives {
  float factor;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    return Rule{}(margin, label, weight * Choose(label == 1, factor, 1));
  }
};

struct SquaredLogErrorRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    double const shifted = 1.0 + AtLeast(margin, -1 + kTiny);
    double const error = Log(shifted / (1.0 + label));
    return {static_cast<float>(error / shifted) * weight,
            AtLeast(static_cast<float>((1 - error) / Square(shifted)), kTiny) * weight};
  }
};

/// The margin is log(1 + prediction).
struct SquaredLog1pErrorRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    return SquaredErrorRule{}(margin, static_cast<float>(Log1p(label)), weight);
  }
};

struct PseudoHuberRule {
  float slope;
  bool secant_hessian;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    double const residual = margin - label;
    double const damping = 1 / std::sqrt(1 + Square(residual / slope));
    return {static_cast<float>(residual * damping) * weight,
            static_cast<float>(secant_hessian ? damping : Square(damping) * damping) * weight};
  }
};

struct HingeRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const sign = 2 * label - 1;
    if (margin * sign < 1) return {-sign * weight, weight};
    return {0, weight > 0 ? std::numeric_limits<float>::min() : 0};
  }
};

template <bool kBoundedSteps>
struct PoissonRule {
  float max_delta_step;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const mean = QuickExp(margin);
    float const hess = kBoundedSteps ? (2 * mean + label) / 3 : QuickExp(margin + max_delta_step);
    return {(mean - label) * weight, hess * weight};
  }
};

template <bool kBoundedSteps>
struct TweedieRule {
  float power;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    // Labels that are all zero give margins of minus infinity.
    float const observed = Choose(label > 0, label * QuickExp((1 - power) * margin), 0);
    float const expected = QuickExp((2 - power) * margin);
    float const hess = kBoundedSteps ? ((3 - power) * expected + power * observed) / 3
                                     : (2 - power) * expected + (power - 1) * observed;
    return {(expected - observed) * weight, hess * weight};
  }
};

/// If `from_labels` is set, it computes the intercept. Otherwise the loss takes one Newton step
/// from a margin of 0, and applies `link` to the result.
struct InterceptMethod {
  std::function<std::vector<float>(Communicator&, Fields const&)> from_labels;
  Link link = Link::kIdentity;
};

InterceptMethod FromMean(float scale_pos_weight = 1) {
  return {[=](Communicator& comm, Fields const& fields) {
    return MeanLabels(comm, fields, scale_pos_weight);
  }};
}

InterceptMethod FromNewtonStep(Link link = Link::kIdentity) { return {nullptr, link}; }

/// The method for a loss that takes `scale_pos_weight`.
InterceptMethod ScaledIntercept(LossParameters const& parameters, Link link) {
  auto const factor = parameters.scale_pos_weight;
  if (std::fabs(factor - 1) <= kTiny) return FromMean();
  return parameters.rules.scaled_mean_intercept ? FromMean(factor) : FromNewtonStep(link);
}

InterceptMethod FromLogitOfMean(float scale_pos_weight) {
  return {[=](Communicator& comm, Fields const& fields) {
    auto scores = MeanLabels(comm, fields, scale_pos_weight);
    for (auto& score : scores) {
      score = static_cast<float>(-Log(1 / std::clamp(score, kTiny, 1 - kTiny) - 1));
    }
    return scores;
  }};
}

template <typename Rule>
class PointwiseLoss final : public Loss {
 public:
  PointwiseLoss(Rule rule, InterceptMethod intercept, LabelRange range)
      : rule_{rule}, intercept_{std::move(intercept)}, range_{range} {}

 private:
  std::size_t Prepare(Communicator& comm, Fields const& fields) override {
    CheckLabels(comm, fields, range_);
    return fields.labels.Width();
  }

  void QueueGradient(Communicator&, Fields const& fields, Column<float> const& margins, RandomKey,
                     Gradients* out) override {
    QueuePointwise(fields, margins, [&](std::size_t) { return rule_; }, out);
  }

  std::vector<float> EstimateIntercept(Communicator& comm, Fields const& fields) override {
    if (intercept_.from_labels) return intercept_.from_labels(comm, fields);
    auto scores = NewtonStep(comm, fields, std::vector<float>(fields.labels.Width()));
    auto& cpu = fields.layout->Devices().GetContext().On(Device::Cpu());
    StreamScope const scope{cpu};
    Transform(cpu, intercept_.link, scores.data(), 1, scores.size(), scores.data());
    return scores;
  }

  Rule rule_;
  InterceptMethod intercept_;
  LabelRange range_;
};

template <typename Rule>
std::unique_ptr<Loss> Make(Rule rule, InterceptMethod intercept, LabelRange range = {}) {
  return std::make_unique<PointwiseLoss<Rule>>(rule, std::move(intercept), range);
}

template <typename Rule>
std::unique_ptr<Loss> MakeScaled(LossParameters const& parameters, Link link,
                                 LabelRange range = {}) {
  return Make(ScalePositives<Rule>{parameters.scale_pos_weight}, ScaledIntercept(parameters, link),
              range);
}

constexpr LabelRange kProbabilities{"label must be in (0, 1) for logistic regression.", 0, 1};
constexpr LabelRange kCounts{"label must be non-negative for Poisson/Tweedie regression.", 0};
constexpr LabelRange kPositive{"label must be positive for gamma regression.",
                               std::numeric_limits<float>::denorm_min()};
constexpr LabelRange kAboveMinusOne{"label must be greater than -1 for rmsle.", kJustAboveMinusOne};
constexpr LabelRange kZeroOrOne{"label must be either 0 or 1 for hinge loss.", 0, 1, true};

}  // namespace

std::unique_ptr<Loss> MakeSquaredError(LossParameters const& parameters) {
  return MakeScaled<SquaredErrorRule>(parameters, Link::kIdentity);
}

std::unique_ptr<Loss> MakeLogistic(LossParameters const& parameters) {
  return MakeScaled<LogisticRule>(parameters, Link::kSigmoid, kProbabilities);
}

std::unique_ptr<Loss> MakeRawLogistic(LossParameters const& parameters) {
  auto const factor = parameters.scale_pos_weight;
  return Make(ScalePositives<LogisticRule>{factor},
              parameters.rules.logit_raw_intercept ? FromLogitOfMean(factor)
                                                   : ScaledIntercept(parameters, Link::kIdentity),
              kProbabilities);
}

std::unique_ptr<Loss> MakeGamma(LossParameters const& parameters) {
  return parameters.rules.bounded_log_link_steps
             ? MakeScaled<GammaRule<true>>(parameters, Link::kExp, kPositive)
             : MakeScaled<GammaRule<false>>(parameters, Link::kExp, kPositive);
}

std::unique_ptr<Loss> MakeSquaredLogError(LossParameters const& parameters) {
  return Make(
      SquaredLogErrorRule{},
      parameters.rules.log_mean_intercept ? InterceptMethod{LogMeanLabels} : FromNewtonStep(),
      kAboveMinusOne);
}

std::unique_ptr<Loss> MakeSquaredLog1pError(LossParameters const&) {
  return Make(SquaredLog1pErrorRule{}, InterceptMethod{LogMeanLabels}, kAboveMinusOne);
}

std::unique_ptr<Loss> MakePseudoHuber(LossParameters const& parameters) {
  if (parameters.huber_slope == 0) Fail("huber_slope: the slope for pseudo huber cannot be 0.");
  return Make(PseudoHuberRule{parameters.huber_slope, parameters.rules.secant_huber_hessian},
              FromNewtonStep());
}

std::unique_ptr<Loss> MakeHinge(LossParameters const& parameters) {
  auto const& rules = parameters.rules;
  return Make(
      HingeRule{},
      rules.majority_hinge_intercept ? InterceptMethod{MajoritySigns} : FromNewtonStep(Link::kStep),
      rules.binary_hinge_labels ? kZeroOrOne : LabelRange{});
}

std::unique_ptr<Loss> MakePoisson(LossParameters const& parameters) {
  return parameters.rules.bounded_log_link_steps
             ? Make(PoissonRule<true>{}, FromMean(), kCounts)
             : Make(PoissonRule<false>{parameters.max_delta_step}, FromMean(), kCounts);
}

std::unique_ptr<Loss> MakeTweedie(LossParameters const& parameters) {
  auto const power = parameters.tweedie_variance_power;
  return parameters.rules.bounded_log_link_steps
             ? Make(TweedieRule<true>{power}, FromMean(), kCounts)
             : Make(TweedieRule<false>{power}, FromMean(), kCounts);
}

}  // namespace shardwood

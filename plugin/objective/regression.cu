// Objectives with one output for each label, and a gradient that needs no other row.
#include <cmath>
#include <limits>

#include "objective/catalogue.h"
#include "objective/functions.h"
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

struct GammaRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const ratio = label / QuickExp(margin);
    return {(1 - ratio) * weight, ratio * weight};
  }
};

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

struct PseudoHuberRule {
  float slope;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    double const residual = margin - label;
    double const damping = 1 / std::sqrt(1 + Square(residual / slope));
    return {static_cast<float>(residual * damping) * weight,
            static_cast<float>(Square(damping) * damping) * weight};
  }
};

struct HingeRule {
  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    float const sign = 2 * label - 1;
    if (margin * sign < 1) return {-sign * weight, weight};
    return {0, weight > 0 ? std::numeric_limits<float>::min() : 0};
  }
};

struct PoissonRule {
  float max_delta_step;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    return {(QuickExp(margin) - label) * weight, QuickExp(margin + max_delta_step) * weight};
  }
};

struct TweedieRule {
  float power;

  SHARDWOOD_HD GradientPair operator()(float margin, float label, float weight) const {
    // Labels that are all zero give margins of minus infinity.
    float const observed = Choose(label > 0, label * QuickExp((1 - power) * margin), 0);
    float const expected = QuickExp((2 - power) * margin);
    return {(expected - observed) * weight,
            ((2 - power) * expected + (power - 1) * observed) * weight};
  }
};

/// How the intercept is found: as the mean label, or by a Newton step from zero and then `link`.
struct Start {
  bool from_mean;
  Link link = Link::kIdentity;
};

constexpr Start kMean{true};
constexpr Start kNewton{false};

template <typename Rule>
class PointwiseLoss final : public Loss {
 public:
  PointwiseLoss(Rule rule, Start start, LabelRange range)
      : rule_{rule}, start_{start}, range_{range} {}

 private:
  std::size_t Prepare(Fields const& fields) override {
    CheckLabels(fields, range_);
    return fields.labels.Width();
  }

  void Queue(Fields const& fields, Column<float> const& margins, RandomKey,
             Gradients* out) override {
    QueuePointwise(fields, margins, [&](std::size_t) { return rule_; }, out);
  }

  std::vector<float> Estimate(Fields const& fields) override {
    if (start_.from_mean) return MeanLabels(fields);
    auto scores = NewtonStep(fields, std::vector<float>(fields.labels.Width()));
    DeviceScope const scope{Device::Cpu()};
    Transform(Device::Cpu(), start_.link, scores.data(), 1, scores.size(), scores.data());
    return scores;
  }

  Rule rule_;
  Start start_;
  LabelRange range_;
};

template <typename Rule>
std::unique_ptr<Loss> Make(Rule rule, Start start, LabelRange range = {}) {
  return std::make_unique<PointwiseLoss<Rule>>(rule, start, range);
}

template <typename Rule>
std::unique_ptr<Loss> MakeScaled(LossParameters const& parameters, Link link,
                                 LabelRange range = {}) {
  auto const factor = parameters.scale_pos_weight;
  return Make(ScalePositives<Rule>{factor}, {std::fabs(factor - 1) <= kTiny, link}, range);
}

constexpr LabelRange kProbabilities{"label must be in (0, 1) for logistic regression.", 0, 1};
constexpr LabelRange kCounts{"label must be non-negative for Poisson/Tweedie regression.", 0};

}  // namespace

std::unique_ptr<Loss> MakeSquaredError(LossParameters const& parameters) {
  return MakeScaled<SquaredErrorRule>(parameters, Link::kIdentity);
}

std::unique_ptr<Loss> MakeLogistic(LossParameters const& parameters) {
  return MakeScaled<LogisticRule>(parameters, Link::kSigmoid, kProbabilities);
}

std::unique_ptr<Loss> MakeRawLogistic(LossParameters const& parameters) {
  return MakeScaled<LogisticRule>(parameters, Link::kIdentity, kProbabilities);
}

std::unique_ptr<Loss> MakeGamma(LossParameters const& parameters) {
  return MakeScaled<GammaRule>(
      parameters, Link::kExp,
      {"label must be positive for gamma regression.", std::numeric_limits<float>::denorm_min()});
}

std::unique_ptr<Loss> MakeSquaredLogError(LossParameters const&) {
  return Make(SquaredLogErrorRule{}, kNewton,
              {"label must be greater than -1 for rmsle.", std::nextafter(-1.0F, 0.0F)});
}

std::unique_ptr<Loss> MakePseudoHuber(LossParameters const& parameters) {
  if (parameters.huber_slope == 0) Fail("huber_slope: the slope for pseudo huber cannot be 0.");
  return Make(PseudoHuberRule{parameters.huber_slope}, kNewton);
}

std::unique_ptr<Loss> MakeHinge(LossParameters const&) {
  return Make(HingeRule{}, {false, Link::kStep});
}

std::unique_ptr<Loss> MakePoisson(LossParameters const& parameters) {
  return Make(PoissonRule{parameters.max_delta_step}, kMean, kCounts);
}

std::unique_ptr<Loss> MakeTweedie(LossParameters const& parameters) {
  return Make(TweedieRule{parameters.tweedie_variance_power}, kMean, kCounts);
}

}  // namespace shardwood

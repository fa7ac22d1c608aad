// Objectives, metrics and links give the bits of one CPU shard on every placement, and cope with
// extreme input. The Python tests compare their values with XGBoost's.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <utility>

#include "metric/metric.h"
#include "objective/loss.h"
#include "objective/transform.h"
#include "runtime/error.h"
#include "support.h"

namespace shardwood::test {
namespace {

constexpr std::uint32_t kRows = 9000;

/// The opposite of each default.
constexpr LossRules kOtherRules{
    .bounded_log_link_steps = true,
    .secant_huber_hessian = true,
    .residual_softmax_hessian = true,
    .scaled_mean_intercept = true,
    .logit_raw_intercept = true,
    .majority_hinge_intercept = true,
    .log_mean_intercept = true,
    .unit_cox_intercept = true,
    .median_absolute_intercept = true,
    .stepwise_quantile_intercept = true,
    .binary_hinge_labels = true,
    .weighted_ndcg_without_hits = true,
};

/// Rows that suit every loss and metric.
struct Problem {
  std::vector<float> labels;
  std::vector<float> upper_bounds;
  std::vector<float> weights;
  std::vector<float> margins;
  std::vector<std::uint32_t> queries;

  static Problem Make(std::size_t n_outputs, bool grouped) {
    std::mt19937 random{5};  // NOLINT(bugprone-random-generator-seed)
    Problem problem;
    if (grouped) problem.queries = {0, 0, 1, 3, 40, 40, 2000, 2033, 5000, 8990, kRows, kRows};
    for (std::size_t i = 0; i < (grouped ? problem.queries.size() - 1 : kRows); ++i) {
      problem.weights.push_back(i % 7 == 6 ? 0 : std::ldexp(1.3F, static_cast<int>(random() % 20)));
    }
    for (std::size_t row = 0; row < kRows; ++row) {
      problem.labels.push_back(random() % 3 == 0 ? 1 : 0);
      problem.upper_bounds.push_back(row % 3 == 0 ? INFINITY : static_cast<float>(row % 3));
    }
    for (std::size_t i = 0; i < kRows * n_outputs; ++i) {
      problem.margins.push_back(static_cast<float>(random() % 2000) / 250 - 4);
    }
    return problem;
  }

  [[nodiscard]] Fields FieldsOn(Placement const& placement) const {
    HostFields const host{kRows, labels, weights, labels, upper_bounds, {}, queries};
    Fields fields;
    fields.Update(Place(Context(), placement, kRows, 1, queries), host, FieldHashes::Of(host));
    return fields;
  }

  [[nodiscard]] Column<float> MarginsOn(Fields const& fields) const {
    return Column<float>::FromHost(fields.layout, margins, margins.size() / kRows);
  }

  /// The gradient and hessian of each row, output after output.
  [[nodiscard]] std::vector<float> GradientsOf(Loss& loss, Placement const& placement) const {
    auto const fields = FieldsOn(placement);
    return GradientsOf(loss, fields, MarginsOn(fields));
  }
  static std::vector<float> GradientsOf(Loss& loss, Fields const& fields, Column<float> const& at) {
    Gradients gradients{fields.layout, 1, at.Width()};
    loss.Gradient(Comm(), fields, at, RandomKey::ForRound(1, 2), &gradients);
    std::vector<float> values;
    for (std::size_t output = 0; output < gradients.Planes(); ++output) {
      for (auto const pair : gradients.ToHost(output))
        values.insert(values.end(), {pair.grad, pair.hess});
    }
    return values;
  }
};

Placement OneCpuShard() { return {0, {}, 1}; }

class ObjectiveTest : public OnEachPlacement {
 protected:
  static void ExpectReferenceBits(std::string const& name, LossParameters const& parameters = {},
                                  std::size_t n_outputs = 1) {
    SCOPED_TRACE(name);
    auto problem = Problem::Make(n_outputs, name.starts_with("rank"));
    if (name == "reg:gamma") problem.labels.assign(kRows, 2);
    auto const reference = MakeLoss(name, parameters);
    auto const loss = MakeLoss(name, parameters);
    EXPECT_EQ(loss->Intercept(Comm(), problem.FieldsOn(GetParam())),
              reference->Intercept(Comm(), problem.FieldsOn(OneCpuShard())));
    for (int round = 0; round < (parameters.unbiased ? 2 : 1); ++round) {
      auto const expected = problem.GradientsOf(*reference, OneCpuShard());
      EXPECT_TRUE(problem.GradientsOf(*loss, GetParam()) == expected);
      EXPECT_TRUE(problem.GradientsOf(*loss, GetParam()) == expected)
          << "when the round is repeated";
      reference->CommitRound();
      loss->CommitRound();
    }
  }

  static void ExpectReferenceScore(char const* name, Link link, bool grouped = false,
                                   std::size_t n_outputs = 1) {
    LossParameters const parameters{.alphas = {0.3F}, .num_pair_per_sample = 2500, .suffix = 1};
    auto const problem = Problem::Make(n_outputs, grouped);
    auto const score = [&](Placement const& placement) {
      auto const fields = problem.FieldsOn(placement);
      return FindMetric(name)(Comm(), parameters, fields,
                              Transform(link, problem.MarginsOn(fields)));
    };
    EXPECT_EQ(score(GetParam()), score(OneCpuShard())) << name;
  }
};

TEST_P(ObjectiveTest, EveryGradientHasTheReferenceBits) {
  for (auto const* name :
       {"reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "binary:logistic",
        "binary:hinge", "count:poisson", "reg:gamma", "reg:tweedie", "reg:absoluteerror",
        "survival:cox", "reg:squaredlog1perror"}) {
    ExpectReferenceBits(name);
  }
  ExpectReferenceBits("reg:normal", {}, 2);
  ExpectReferenceBits("multi:softprob", {.num_class = 3}, 3);
  for (auto const* name : {"reg:quantileerror", "reg:expectileerror"}) {
    ExpectReferenceBits(name, {.alphas = {0.2F, 0.8F}}, 2);
  }
  for (auto const noise : {Noise::kNormal, Noise::kLogistic, Noise::kExtreme}) {
    ExpectReferenceBits("survival:aft", {.aft_loss_distribution = noise});
  }
  for (auto const* name : {"rank:pairwise", "rank:ndcg", "rank:map"}) {
    for (bool const sampled : {false, true}) {
      ExpectReferenceBits(name,
                          {.sampled_pairs = sampled, .num_pair_per_sample = 4, .unbiased = true});
    }
  }
}

TEST_P(ObjectiveTest, TheOtherRulesHaveTheReferenceBitsToo) {
  for (auto const* name : {"reg:squaredlogerror", "reg:pseudohubererror", "binary:logistic",
                           "binary:logitraw", "binary:hinge", "count:poisson", "reg:gamma",
                           "reg:tweedie", "reg:absoluteerror", "survival:cox"}) {
    ExpectReferenceBits(name, {.scale_pos_weight = 3, .rules = kOtherRules});
  }
  ExpectReferenceBits("multi:softprob", {.num_class = 3, .rules = kOtherRules}, 3);
  ExpectReferenceBits("reg:quantileerror", {.alphas = {0.8F, 1}, .rules = kOtherRules}, 2);
}

// -grad / hess is the step that a leaf of this one row would take.
TEST_P(ObjectiveTest, BoundedStepsStayBoundedFarFromTheLabel) {
  auto problem = Problem::Make(1, false);
  problem.weights.assign(kRows, 1);
  for (auto& label : problem.labels) label += 0.5F;
  for (auto& margin : problem.margins) margin *= 10;
  for (auto const* name : {"count:poisson", "reg:gamma", "reg:tweedie"}) {
    auto const pairs = problem.GradientsOf(*MakeLoss(name, {.rules = kOtherRules}), GetParam());
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      ASSERT_LE(std::fabs(pairs[i] / pairs[i + 1]), 3.00001F) << name << " at row " << i / 2;
    }
  }
}

TEST_P(ObjectiveTest, NormalGradientsCanBeSquaredAtAnyMargin) {
  auto problem = Problem::Make(2, false);
  for (std::size_t i = 0; i < problem.margins.size(); ++i) {
    problem.margins[i] = std::ldexp(problem.margins[i], static_cast<int>(i % 125));
  }
  for (float const value : problem.GradientsOf(*MakeLoss("reg:normal", {}), GetParam())) {
    ASSERT_TRUE(std::isfinite(value * value)) << value;
  }
}

TEST_P(ObjectiveTest, EveryMetricHasTheReferenceBits) {
  for (auto const* name :
       {"rmse", "rmsle", "mae", "mape", "mphe", "logloss", "error", "poisson-nloglik",
        "gamma-deviance", "gamma-nloglik", "tweedie-nloglik", "quantile", "expectile", "auc",
        "aucpr", "aft-nloglik", "interval-regression-accuracy", "cox-nloglik", "ams"}) {
    ExpectReferenceScore(name, Link::kSigmoid);
  }
  for (auto const* name : {"merror", "mlogloss", "auc", "aucpr"}) {
    ExpectReferenceScore(name, Link::kSoftmax, false, 2);
  }
  ExpectReferenceScore("normal-nloglik", Link::kIdentity, false, 2);
  for (auto const* name : {"ndcg", "map", "pre", "auc", "aucpr"}) {
    ExpectReferenceScore(name, Link::kIdentity, true);
  }
}

// XGBoost's own setters refuse these labels, but other ways into a matrix need not.
TEST_P(ObjectiveTest, RefusesLabelsThatAreNotFinite) {
  for (float const label : {NAN, INFINITY, -INFINITY}) {
    auto problem = Problem::Make(1, false);
    problem.labels.back() = label;
    for (auto const* name :
         {"reg:squarederror", "binary:hinge", "reg:absoluteerror", "survival:cox", "rank:pairwise",
          "reg:normal", "reg:squaredlog1perror"}) {
      try {
        (void)problem.GradientsOf(*MakeLoss(name, {}), GetParam());
        ADD_FAILURE() << name << " took " << label;
      } catch (Error const& error) {
        EXPECT_TRUE(std::string{error.what()}.starts_with("Label contains NaN")) << error.what();
      }
    }
  }
}

TEST_P(ObjectiveTest, ARankingRoundSurvivesAFaultAtAnyPoint) {
  auto const problem = Problem::Make(1, true);
  LossParameters const parameters{.num_pair_per_sample = 1, .unbiased = true};
  auto const expected = problem.GradientsOf(*MakeLoss("rank:map", parameters), GetParam());
  int n_faults = 0;
  for (std::int64_t point = 1;; point += 3) {
    auto const loss = MakeLoss("rank:map", parameters);
    auto const fields = problem.FieldsOn(GetParam());
    auto const margins = problem.MarginsOn(fields);
    SetSwitch(Switch::kFailAfter, point);
    try {
      (void)Problem::GradientsOf(*loss, fields, margins);
      SetSwitch(Switch::kFailAfter, 0);
      break;
    } catch (Error const&) {
      ++n_faults;
    }
    ASSERT_TRUE(Problem::GradientsOf(*loss, fields, margins) == expected) << point;
  }
  EXPECT_GT(n_faults, 5);
}

// This happens to a matrix when another booster uses it. A buffer that a loss had kept from the old
// streams would throw.
TEST_P(ObjectiveTest, GradientsStayTheSameWhenTheFieldsMoveToOtherStreamsAndBack) {
  auto const other = ExecutionContext::Acquire();
  for (auto const& [name, grouped] :
       {std::pair{"rank:ndcg", true}, {"rank:ndcg", false}, {"survival:cox", false}}) {
    auto problem = Problem::Make(1, grouped);
    problem.weights.clear();  // Ranking without queries takes none.
    auto const loss = MakeLoss(name, {.num_pair_per_sample = 4});
    auto fields = problem.FieldsOn(GetParam());
    auto const version = fields.version;
    auto const expected = Problem::GradientsOf(*loss, fields, problem.MarginsOn(fields));
    for (auto* context : {other.get(), &Context()}) {
      StreamHandover handover{*context};
      fields.HandOver(handover);
      ASSERT_EQ(&fields.layout->Devices().GetContext(), context);
      ASSERT_EQ(fields.version, version);
      EXPECT_TRUE(Problem::GradientsOf(*loss, fields, problem.MarginsOn(fields)) == expected)
          << name;
    }
  }
}

TEST_P(ObjectiveTest, SoftmaxDependsOnlyOnDifferences) {
  auto problem = Problem::Make(3, false);
  for (auto& margin : problem.margins) margin = std::round(margin);
  auto const loss = MakeLoss("multi:softprob", {.num_class = 3});
  auto const expected = problem.GradientsOf(*loss, GetParam());
  for (auto& margin : problem.margins) margin -= 1000;
  EXPECT_TRUE(problem.GradientsOf(*loss, GetParam()) == expected);
}

TEST_P(ObjectiveTest, LinksWorkRowByRow) {
  std::vector<float> const values{3, -1, 3, 0, 2, 1};
  auto const margins = Column<float>::FromHost(Lay(2), values, 3);
  EXPECT_EQ(Transform(Link::kIdentity, margins).ToHost(), values);
  EXPECT_EQ(Transform(Link::kArgMax, margins).ToHost(), (std::vector<float>{0, 1}));
  EXPECT_EQ(Transform(Link::kStep, margins).ToHost(), (std::vector<float>{1, 0, 1, 0, 1, 1}));
  EXPECT_EQ(Transform(Link::kSorted, margins).ToHost(), (std::vector<float>{-1, 3, 3, 0, 1, 2}));
}

TEST_P(ObjectiveTest, Expm1IsAccurateAndStaysAboveMinusOne) {
  std::vector<float> values{0, -INFINITY, INFINITY};
  for (int exponent = -140; exponent < 12; ++exponent) {
    for (float const digits : {-1.7F, -1.0F, 1.0F, 1.3F})
      values.push_back(std::ldexp(digits, exponent));
  }
  auto const labels =
      Transform(Link::kExpm1, Column<float>::FromHost(Lay(values.size()), values, 1)).ToHost();
  for (std::size_t i = 0; i < values.size(); ++i) {
    auto const exact =
        std::clamp<double>(std::expm1(double{values[i]}), std::nextafter(-1.0F, 0.0F),
                           std::numeric_limits<float>::max());
    EXPECT_EQ(labels[i], static_cast<float>(exact)) << values[i];
  }
}

SHARDWOOD_TEST_ON_EACH_PLACEMENT(ObjectiveTest);

}  // namespace
}  // namespace shardwood::test

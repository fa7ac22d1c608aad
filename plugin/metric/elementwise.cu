// Metrics that average a score of each row's labels and predictions.
#include <cmath>
#include <vector>

#include "objective/catalogue.h"
#include "objective/functions.h"
#include "metric/row_mean.h"

namespace shardwood {
namespace {

enum class Kind : std::uint8_t {
  kSquared,
  kSquaredLog,
  kAbsolute,
  kRelative,
  kPseudoHuber,
  kLogLoss,
  kError,
  kPoisson,
  kGammaDeviance,
  kGamma,
  kTweedie,
  kQuantile,
  kExpectile,
};

SHARDWOOD_HD double Surprise(float probability) { return -Log(AtLeast(probability, kVanishing)); }

/// `parameter` is the slope, threshold, power or alpha.
template <Kind kKind>
SHARDWOOD_HD double Score(float label, float prediction, double parameter) {
  double const y = label;
  double const p = prediction;
  switch (kKind) {
    case Kind::kSquared:
      return Square(y - p);
    case Kind::kSquaredLog:
      return Square(Log1p(y) - Log1p(p));
    case Kind::kAbsolute:
      return std::fabs(y - p);
    case Kind::kRelative:
      return std::fabs((y - p) / y);
    case Kind::kPseudoHuber:
      return Square(y - p) / (std::sqrt(1 + Square((y - p) / parameter)) + 1);
    case Kind::kLogLoss:
      if (y * (1 - y) == 0) return Surprise(Choose(y == 1, prediction, 1 - prediction));
      return y * Surprise(prediction) + (1 - y) * Surprise(1 - prediction);
    case Kind::kError:
      return p > parameter ? 1 - y : y;
    case Kind::kPoisson:
      if (p == kInfinity) return p;
      return LogGamma(y + 1) + AtLeast(prediction, kVanishing) + y * Surprise(prediction);
    case Kind::kGammaDeviance: {
      double const ratio = (y + kTiny) / (p + kTiny);
      return 2 * (ratio - 1 - Log(ratio));
    }
    case Kind::kGamma:
      return y / AtLeast(prediction, kTiny) + Log(AtLeast(prediction, kTiny));
    case Kind::kTweedie: {
      double const log_p = Log(p);
      // The general form divides by zero at a power of 1, which is the Poisson distribution.
      if (parameter == 1) return y == 0 || p == kInfinity ? p : p - y * log_p;
      return Exp((2 - parameter) * log_p) / (2 - parameter) -
             (y != 0 ? y * Exp((1 - parameter) * log_p) / (1 - parameter) : 0);
    }
    case Kind::kQuantile:
      return (y - p) * (y >= p ? parameter : parameter - 1);
    case Kind::kExpectile:
      return Square(y - p) * (y > p ? parameter : 1 - parameter);
  }
  return 0;
}

template <Kind kKind>
struct ScoreOfValue {
  LabelledRows rows;
  float const* predictions;
  std::size_t width;
  std::size_t first;
  float parameter;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t k) const {
    return Score<kKind>(rows.Label(row, k), predictions[row * width + first + k], parameter);
  }
};

/// A row's predictions are laid out [parameter][label].
template <Kind kKind>
double MeanScore(Fields const& fields, Column<float> const& predictions,
                 std::vector<float> const& parameters = {0}) {
  RequireLabels(fields);
  auto const n_labels = fields.labels.Width();
  if (predictions.Width() != n_labels * parameters.size()) {
    bool const by_alpha = kKind == Kind::kQuantile || kKind == Kind::kExpectile;
    Fail("label and prediction size not match: a row has ", n_labels, " label(s) and ",
         predictions.Width(), " prediction(s). ",
         by_alpha ? "Prediction size must equal label size times the number of alpha values."
                  : "For multi-class classification, use merror or mlogloss.");
  }
  double total = 0;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    total += MeanOverRows(fields, n_labels, [&](int rank) {
      return ScoreOfValue<kKind>{
          {fields, rank}, predictions.On(rank), predictions.Width(), i * n_labels, parameters[i]};
    });
  }
  return total / static_cast<double>(parameters.size());
}

struct ScoreOfClass {
  LabelledRows rows;
  float const* probabilities;
  std::size_t n_classes;
  bool log_loss;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t) const {
    float const label = rows.Label(row);
    if (!(label > -1 && label < static_cast<float>(n_classes))) return kMissing;
    auto const k = static_cast<std::size_t>(static_cast<int>(label));
    auto const* own = probabilities + row * n_classes;
    if (log_loss) return Surprise(own[k] > kVanishing ? own[k] : 0);
    return ArgMax(own, n_classes) == k ? 0 : 1;
  }
};

double MeanClassScore(Fields const& fields, Column<float> const& predictions, bool log_loss) {
  RequireOneLabel(fields, log_loss ? "mlogloss" : "merror");
  auto const n_classes = predictions.Width();
  auto const mean = MeanOverRows(fields, 1, [&](int rank) {
    return ScoreOfClass{{fields, rank}, predictions.On(rank), n_classes, log_loss};
  });
  if (IsNan(mean)) {
    CheckLabels(fields, {"MultiClassEvaluation: label must be in [0, num_class).", 0,
                         static_cast<float>(n_classes) - 1});
  }
  return mean;
}

}  // namespace

double Rmse(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return std::sqrt(MeanScore<Kind::kSquared>(fields, predictions));
}

double Rmsle(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return std::sqrt(MeanScore<Kind::kSquaredLog>(fields, predictions));
}

double Mae(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanScore<Kind::kAbsolute>(fields, predictions);
}

double Mape(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanScore<Kind::kRelative>(fields, predictions);
}

double Mphe(LossParameters const& given, Fields const& fields, Column<float> const& predictions) {
  if (given.huber_slope == 0) Fail("mphe: the slope for pseudo huber cannot be 0.");
  return MeanScore<Kind::kPseudoHuber>(fields, predictions, {given.huber_slope});
}

double LogLoss(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanScore<Kind::kLogLoss>(fields, predictions);
}

double BinaryError(LossParameters const& given, Fields const& fields,
                   Column<float> const& predictions) {
  return MeanScore<Kind::kError>(fields, predictions, {given.suffix});
}

double PoissonNll(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanScore<Kind::kPoisson>(fields, predictions);
}

double GammaDeviance(LossParameters const&, Fields const& fields,
                     Column<float> const& predictions) {
  return MeanScore<Kind::kGammaDeviance>(fields, predictions);
}

double GammaNll(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanScore<Kind::kGamma>(fields, predictions);
}

double TweedieNll(LossParameters const& given, Fields const& fields,
                  Column<float> const& predictions) {
  return MeanScore<Kind::kTweedie>(fields, predictions, {given.suffix});
}

double QuantileError(LossParameters const& given, Fields const& fields,
                     Column<float> const& predictions) {
  return MeanScore<Kind::kQuantile>(fields, predictions, given.alphas);
}

double ExpectileError(LossParameters const& given, Fields const& fields,
                      Column<float> const& predictions) {
  return MeanScore<Kind::kExpectile>(fields, predictions, given.alphas);
}

double MultiError(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanClassScore(fields, predictions, false);
}

double MultiLogLoss(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return MeanClassScore(fields, predictions, true);
}

}  // namespace shardwood

// Metrics that give each row a score from its own labels and predictions, and take the weighted
// mean of the scores.
#include <cmath>
#include <vector>

#include "metric/catalogue.h"
#include "metric/row_mean.h"
#include "objective/aft.h"
#include "objective/functions.h"
#include "objective/normal.h"

namespace shardwood {
namespace {

/// The scores that compare one label with one prediction.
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

/// Finite even for a probability of 0.
SHARDWOOD_HD double NegativeLog(float probability) {
  return -Log(AtLeast(probability, kVanishing));
}

/// `parameter` is the pseudo-Huber slope, the error's threshold, the Tweedie power or an alpha.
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
      // A label of 0 or 1 needs only one logarithm.
      if (y * (1 - y) == 0) return NegativeLog(Choose(y == 1, prediction, 1 - prediction));
      return y * NegativeLog(prediction) + (1 - y) * NegativeLog(1 - prediction);
    case Kind::kError:
      return p > parameter ? 1 - y : y;
    case Kind::kPoisson:
      if (p == kInfinity) return p;
      return LogGamma(y + 1) + AtLeast(prediction, kVanishing) + y * NegativeLog(prediction);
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
  std::size_t first;  ///< The output that is compared with the first label.
  float parameter;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t k) const {
    return Score<kKind>(rows.Label(row, k), predictions[row * width + first + k], parameter);
  }
};

/// The mean score over all rows, labels and `parameters`. Only quantile and expectile have several
/// parameters, their alphas. A row's predictions are laid out [parameter][label].
template <Kind kKind>
double MeanScore(Communicator& comm, Fields const& fields, Column<float> const& predictions,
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
    total += MeanOverRows(comm, fields, n_labels, [&](int rank) {
      return ScoreOfValue<kKind>{
          {fields, rank}, predictions.On(rank), predictions.Width(), i * n_labels, parameters[i]};
    });
  }
  return total / static_cast<double>(parameters.size());
}

/// The score of merror or mlogloss. NaN if the label is no class.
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
    if (log_loss) return NegativeLog(own[k] > kVanishing ? own[k] : 0);
    return ArgMax(own, n_classes) == k ? 0 : 1;
  }
};

double MeanClassScore(Communicator& comm, Fields const& fields, Column<float> const& predictions,
                      bool log_loss) {
  RequireOneLabel(fields, log_loss ? "mlogloss" : "merror");
  auto const n_classes = predictions.Width();
  auto const mean = MeanOverRows(comm, fields, 1, [&](int rank) {
    return ScoreOfClass{{fields, rank}, predictions.On(rank), n_classes, log_loss};
  });
  // The labels get a pass of their own only if the mean shows that one may be wrong.
  if (IsNan(mean)) {
    CheckLabels(comm, fields,
                {"MultiClassEvaluation: label must be in [0, num_class).", 0,
                 static_cast<float>(n_classes) - 1});
  }
  return mean;
}

struct NormalScore {
  LabelledRows rows;
  float const* predictions;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t) const {
    constexpr double kLogOfTwoPi = 1.8378770664093455;
    auto const* own = predictions + row * kNormalOutputs;
    double const residual = double{own[0]} - rows.Label(row);
    // A residual of 0 counts as 0 even where the variance is so small that Exp overflows.
    double const ratio = residual == 0 ? 0 : Square(residual) * Exp(-own[1]);
    return (kLogOfTwoPi + own[1] + ratio) / 2;
  }
};

/// The score of interval-regression-accuracy or aft-nloglik.
struct AftScore {
  AftRows rows;
  bool accuracy;

  SHARDWOOD_HD double operator()(std::size_t row, std::size_t) const {
    if (accuracy) return rows.Covers(row) ? 1 : 0;
    double const value = rows.At(row).value;
    return -Log(value > 1e-12 ? value : 1e-12);
  }
};

double MeanAftScore(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                    Column<float> const& margins, bool accuracy) {
  RequireBounds(fields);
  RequireOnePrediction(margins, "a survival metric");
  return MeanOverRows(comm, fields, 1, [&](int rank) {
    return AftScore{{parameters, fields, margins, rank}, accuracy};
  });
}

}  // namespace

double Rmse(Communicator& comm, LossParameters const&, Fields const& fields,
            Column<float> const& predictions) {
  return std::sqrt(MeanScore<Kind::kSquared>(comm, fields, predictions));
}

double Rmsle(Communicator& comm, LossParameters const&, Fields const& fields,
             Column<float> const& predictions) {
  return std::sqrt(MeanScore<Kind::kSquaredLog>(comm, fields, predictions));
}

double Mae(Communicator& comm, LossParameters const&, Fields const& fields,
           Column<float> const& predictions) {
  return MeanScore<Kind::kAbsolute>(comm, fields, predictions);
}

double Mape(Communicator& comm, LossParameters const&, Fields const& fields,
            Column<float> const& predictions) {
  return MeanScore<Kind::kRelative>(comm, fields, predictions);
}

double Mphe(Communicator& comm, LossParameters const& parameters, Fields const& fields,
            Column<float> const& predictions) {
  if (parameters.huber_slope == 0) Fail("mphe: the slope for pseudo huber cannot be 0.");
  return MeanScore<Kind::kPseudoHuber>(comm, fields, predictions, {parameters.huber_slope});
}

double LogLoss(Communicator& comm, LossParameters const&, Fields const& fields,
               Column<float> const& predictions) {
  return MeanScore<Kind::kLogLoss>(comm, fields, predictions);
}

double BinaryError(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                   Column<float> const& predictions) {
  return MeanScore<Kind::kError>(comm, fields, predictions, {parameters.suffix});
}

double PoissonNll(Communicator& comm, LossParameters const&, Fields const& fields,
                  Column<float> const& predictions) {
  return MeanScore<Kind::kPoisson>(comm, fields, predictions);
}

double GammaDeviance(Communicator& comm, LossParameters const&, Fields const& fields,
                     Column<float> const& predictions) {
  return MeanScore<Kind::kGammaDeviance>(comm, fields, predictions);
}

double GammaNll(Communicator& comm, LossParameters const&, Fields const& fields,
                Column<float> const& predictions) {
  return MeanScore<Kind::kGamma>(comm, fields, predictions);
}

double TweedieNll(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                  Column<float> const& predictions) {
  return MeanScore<Kind::kTweedie>(comm, fields, predictions, {parameters.suffix});
}

double QuantileError(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                     Column<float> const& predictions) {
  return MeanScore<Kind::kQuantile>(comm, fields, predictions, parameters.alphas);
}

double ExpectileError(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                      Column<float> const& predictions) {
  return MeanScore<Kind::kExpectile>(comm, fields, predictions, parameters.alphas);
}

double MultiError(Communicator& comm, LossParameters const&, Fields const& fields,
                  Column<float> const& predictions) {
  return MeanClassScore(comm, fields, predictions, false);
}

double MultiLogLoss(Communicator& comm, LossParameters const&, Fields const& fields,
                    Column<float> const& predictions) {
  return MeanClassScore(comm, fields, predictions, true);
}

double NormalNll(Communicator& comm, LossParameters const&, Fields const& fields,
                 Column<float> const& predictions) {
  RequireOneLabel(fields, "normal-nloglik");
  if (predictions.Width() != kNormalOutputs) {
    Fail("normal-nloglik requires two predictions per row, a mean and a log variance, not ",
         predictions.Width(), ". The objective reg:normal makes them.");
  }
  return MeanOverRows(comm, fields, 1,
                      [&](int rank) { return NormalScore{{fields, rank}, predictions.On(rank)}; });
}

double AftNll(Communicator& comm, LossParameters const& parameters, Fields const& fields,
              Column<float> const& margins) {
  return MeanAftScore(comm, parameters, fields, margins, false);
}

double IntervalAccuracy(Communicator& comm, LossParameters const& parameters, Fields const& fields,
                        Column<float> const& margins) {
  return MeanAftScore(comm, parameters, fields, margins, true);
}

}  // namespace shardwood

// Cox regression and the AMS metric. Each walks all rows in one order, so every process gathers
// them on the host, where the placement cannot matter.
#include <cmath>
#include <numeric>
#include <vector>

#include "objective/all_rows.h"
#include "objective/catalogue.h"
#include "objective/functions.h"
#include "objective/labels.h"
#include "runtime/algorithms.h"
#include "runtime/error.h"
#include "runtime/threads.h"

namespace shardwood {
namespace {

constexpr std::size_t kGrain = 4096;

/// The rows by ascending `key`, and equal ones in their own order.
template <typename Key>
std::vector<std::uint32_t> OrderBy(std::size_t n_rows, Key const& key) {
  RequireSortable(n_rows);
  std::vector<std::uint64_t> keys(n_rows);
  ParallelFor(n_rows, kGrain, [&](std::size_t row) { keys[row] = OrderedBits(key(row)); });
  std::vector<std::uint32_t> order(n_rows);
  std::iota(order.begin(), order.end(), 0);
  StreamScope const scope{Device::Cpu()};
  SortPairs(Device::Cpu(), keys, order, 32);
  return order;
}

std::vector<float> WeightsOnHost(Fields const& fields) {
  return fields.weights ? AllRows(fields.weights)
                        : std::vector<float>(fields.layout->TotalRows(), 1);
}

/// The rows in order of time. A label is the time of an event, or minus that of censoring.
struct Timeline {
  std::vector<float> labels;
  std::vector<std::uint32_t> order;

  static Timeline Of(Fields const& fields) {
    RequireOneLabel(fields, "Cox regression");
    Timeline timeline{AllRows(fields.labels)};
    timeline.order = OrderBy(timeline.labels.size(),
                             [&](std::size_t row) { return std::fabs(timeline.labels[row]); });
    return timeline;
  }

  [[nodiscard]] bool IsEvent(std::size_t i) const { return labels[order[i]] > 0; }

  /// At each place in the order, the sum of the hazards of the rows that last at least as long.
  template <typename T>
  [[nodiscard]] std::vector<double> AtRisk(std::vector<T> const& hazards) const {
    std::vector<double> sums(order.size());
    double sum = 0;
    for (auto i = order.size(); i-- > 0;) sums[i] = sum += hazards[order[i]];
    for (std::size_t i = 1; i < order.size(); ++i) {
      if (std::fabs(labels[order[i]]) == std::fabs(labels[order[i - 1]])) sums[i] = sums[i - 1];
    }
    return sums;
  }
};

class CoxLoss final : public Loss {
 public:
  explicit CoxLoss(bool unit_intercept) : unit_intercept_{unit_intercept} {}

 private:
  std::size_t Prepare(Fields const& fields) override {
    CheckLabels(fields);
    timeline_ = Timeline::Of(fields);
    weights_ = WeightsOnHost(fields);
    return 1;
  }

  void Queue(Fields const&, Column<float> const& margins, RandomKey, Gradients* out) override {
    auto const values = AllRows(margins);
    std::vector<double> hazards(values.size());
    ParallelFor(values.size(), kGrain, [&](std::size_t row) { hazards[row] = Exp(values[row]); });
    auto const at_risk = timeline_.AtRisk(hazards);

    std::vector<GradientPair> gradients(values.size());
    double inverses = 0;  // Of `at_risk`, over the events so far.
    double squared_inverses = 0;
    for (std::size_t i = 0; i < at_risk.size(); ++i) {
      double const event = timeline_.IsEvent(i) ? 1 : 0;
      inverses += event / at_risk[i];
      squared_inverses += event / Square(at_risk[i]);
      auto const row = timeline_.order[i];
      double const expected = hazards[row] * inverses;
      gradients[row] = {
          static_cast<float>((expected - event) * weights_[row]),
          static_cast<float>((expected - Square(hazards[row]) * squared_inverses) * weights_[row])};
    }
    UploadOwnRows(gradients, out);
  }

  std::vector<float> Estimate(Fields const& fields) override {
    return {unit_intercept_ ? 1 : QuickExp(NewtonStep(fields, {0})[0])};
  }

  bool unit_intercept_;
  Timeline timeline_;
  std::vector<float> weights_;
};

/// The approximate median significance of the Higgs boson challenge.
double Significance(double signal, double background) {
  background += 10;
  return std::sqrt(2 * ((signal + background) * Log1p(signal / background) - signal));
}

}  // namespace

std::unique_ptr<Loss> MakeCox(LossParameters const& parameters) {
  return std::make_unique<CoxLoss>(parameters.rules.unit_cox_intercept);
}

double CoxNll(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  RequireOnePrediction(predictions, "cox-nloglik");
  auto const timeline = Timeline::Of(fields);
  auto const hazards = AllRows(predictions);
  auto const at_risk = timeline.AtRisk(hazards);
  double total = 0;
  double n_events = 0;
  for (std::size_t i = 0; i < at_risk.size(); ++i) {
    if (!timeline.IsEvent(i)) continue;
    total += Log(at_risk[i] / hazards[timeline.order[i]]);
    ++n_events;
  }
  return total / n_events;
}

/// Selects the given share of the rows, or with a share of 0 or 1 the best threshold.
double Ams(LossParameters const& given, Fields const& fields, Column<float> const& predictions) {
  RequireOneLabel(fields, "ams");
  RequireOnePrediction(predictions, "ams");
  RequireRowWeights(fields);
  if (!(given.suffix >= 0)) Fail("The share in ams@", given.suffix, " must not be negative.");
  auto const scores = AllRows(predictions);
  auto const labels = AllRows(fields.labels);
  auto const weights = WeightsOnHost(fields);
  auto const n = scores.size();
  auto const order = OrderBy(n, [&](std::size_t row) { return -scores[row]; });
  auto const wanted =
      static_cast<std::size_t>(std::min(given.suffix, 2.0F) * static_cast<float>(n));
  bool const search = wanted == 0 || wanted == n;

  double signal = 0;
  double background = 0;
  double best = 0;
  for (std::size_t i = 0; i + 1 < n && (search || i < wanted); ++i) {
    (labels[order[i]] > 0.5F ? signal : background) += weights[order[i]];
    if (search && scores[order[i]] != scores[order[i + 1]]) {
      best = std::max(best, Significance(signal, background));
    }
  }
  return static_cast<float>(search ? best : Significance(signal, background));
}

}  // namespace shardwood

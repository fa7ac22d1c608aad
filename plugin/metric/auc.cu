// The exact areas under the ROC and precision-recall curves.
//
// Each device sorts its own rows and sums their positive and negative mass, as integers. It then
// looks its predictions up in every other device's list, in any process, one list at a time. That
// tells each row where its step of the global curve begins and ends, and so its share of the area.
#include <cmath>
#include <vector>

#include "collective/communicator.h"
#include "objective/catalogue.h"
#include "objective/labels.h"
#include "objective/queries.h"
#include "objective/sum.h"
#include "runtime/algorithms.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

enum class Curve : std::uint8_t { kRoc, kPrecisionRecall };

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

/// The masses before a run of equal predictions, and within it.
struct Step {
  std::int64_t positive_before;
  std::int64_t negative_before;
  std::int64_t positive;
  std::int64_t negative;

  SHARDWOOD_HD Step operator+(Step const& other) const {
    return {positive_before + other.positive_before, negative_before + other.negative_before,
            positive + other.positive, negative + other.negative};
  }

  /// The curve's mean height over this step: recall for ROC, and otherwise precision. `units`
  /// holds what a positive and a negative unit weigh.
  [[nodiscard]] SHARDWOOD_HD double Height(Curve curve, Terms<2> const& units) const {
    double const found_before = static_cast<double>(positive_before) * units[0];
    double const found = static_cast<double>(positive) * units[0];
    if (curve == Curve::kRoc) return found_before + found / 2;
    // Both counts grow evenly along the step, so precision moves from its old value to the step's.
    double const before = found_before + static_cast<double>(negative_before) * units[1];
    double const within = found + static_cast<double>(negative) * units[1];
    if (before == 0) return found / within;
    double const growth = within / before;
    return found / within + (found_before / before - found / within) * (Log1p(growth) / growth);
  }
};

/// Sorted keys, and for each of them and one more the masses that precede it.
struct MassView {
  std::uint64_t const* keys;
  std::int64_t const* positives;
  std::int64_t const* negatives;
  std::size_t size;

  [[nodiscard]] SHARDWOOD_HD Step Between(std::size_t origin, std::size_t begin,
                                          std::size_t end) const {
    return {positives[begin] - positives[origin], negatives[begin] - negatives[origin],
            positives[end] - positives[begin], negatives[end] - negatives[begin]};
  }

  /// The end of the run of `key`, which includes or starts at `from`.
  [[nodiscard]] SHARDWOOD_HD std::size_t RunEnd(std::uint64_t key, std::size_t from) const {
    if (from == size || keys[from] != key) return from;
    return PartitionPoint(from, size, [&](std::size_t i) { return keys[i] == key; });
  }
  [[nodiscard]] SHARDWOOD_HD std::size_t RunBegin(std::uint64_t key, std::size_t to) const {
    if (to == 0 || keys[to - 1] < key) return to;
    return PartitionPoint(std::size_t{0}, to, [&](std::size_t i) { return keys[i] < key; });
  }

  /// The step of this list's own entry `i`, counted from `origin`.
  [[nodiscard]] SHARDWOOD_HD Step StepAt(std::size_t i, std::size_t origin = 0) const {
    return Between(origin, RunBegin(keys[i], i), RunEnd(keys[i], i + 1));
  }
};

/// Splits each row's weight into a positive and a negative mass.
struct Masses {
  LabelledRows rows;
  bool label_is_class;
  bool weighted;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t output) const {
    double const weight = weighted ? rows.Weight(row) : 1;
    float const label = rows.Label(row, output);
    double const share = label_is_class ? (label == static_cast<float>(output) ? 1 : 0) : label;
    if (!(share >= 0 && share <= 1)) return {kUndefined, kUndefined};
    return {weight * share, weight * (1 - share)};
  }
};

struct WriteMasses {
  Masses masses;
  std::size_t output;
  Terms<2> per_mass;
  std::uint32_t const* rows;
  std::size_t n_rows;
  std::int64_t* positives;
  std::int64_t* negatives;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const mass = i < n_rows ? masses(rows[i], output) : Terms<2>{};
    positives[i] = static_cast<std::int64_t>(mass[0] * per_mass[0]);
    negatives[i] = static_cast<std::int64_t>(mass[1] * per_mass[1]);
  }
};

struct MassList {
  Buffer<std::uint64_t> keys;
  Buffer<std::int64_t> positives;
  Buffer<std::int64_t> negatives;

  static MassList Of(Stream& stream, SortedRows sorted, Masses const& masses, std::size_t output,
                     Terms<2> const& units) {
    auto const n = sorted.rows.Size();
    MassList list{std::move(sorted.keys), {stream, n + 1}, {stream, n + 1}};
    ForEach(stream, n + 1,
            WriteMasses{masses,
                        output,
                        {1 / units[0], 1 / units[1]},
                        sorted.rows.Data(),
                        n,
                        list.positives.Data(),
                        list.negatives.Data()});
    ExclusiveSum(stream, list.positives.Span());
    ExclusiveSum(stream, list.negatives.Span());
    return list;
  }

  [[nodiscard]] MassList CopyTo(Stream& stream, Stream& own) const {
    stream.WaitFor(own);
    auto const copy = [&]<typename T>(Buffer<T> const& from) {
      Buffer<T> to{stream, from.Size()};
      stream.CopyFrom(own, to.Data(), from.Address(), from.Size() * sizeof(T));
      return to;
    };
    return {copy(keys), copy(positives), copy(negatives)};
  }

  [[nodiscard]] MassView View() const {
    return {keys.Data(), positives.Data(), negatives.Data(), keys.Size()};
  }
};

/// The lists of the other processes, on the host.
class ForeignLists {
 public:
  /// A collective.
  ForeignLists(DeviceGroup const& devices, std::vector<MassList> const& lists) {
    auto const* const world = Communicator::Current();
    if (world == nullptr) return;
    auto const n_lists = static_cast<std::size_t>(LargestInWorld(devices.Size()));
    for (std::size_t rank = 0; rank < n_lists; ++rank) {
      auto const gather = [&]<typename T>(Buffer<T> MassList::* part) {
        return GatherFromWorld(rank < lists.size() ? (lists[rank].*part).ToHost()
                                                   : std::vector<T>{});
      };
      auto keys = gather(&MassList::keys);
      auto positives = gather(&MassList::positives);
      auto negatives = gather(&MassList::negatives);
      for (int other = 0; other < world->Size(); ++other) {
        if (other == world->Rank() || keys[other].empty()) continue;
        lists_.push_back(
            {std::move(keys[other]), std::move(positives[other]), std::move(negatives[other])});
      }
    }
  }

  [[nodiscard]] std::size_t Size() const { return lists_.size(); }
  [[nodiscard]] MassList CopyTo(Stream& stream, std::size_t index) const {
    auto const& list = lists_[index];
    return {{stream, list.keys}, {stream, list.positives}, {stream, list.negatives}};
  }

 private:
  struct OnHost {
    std::vector<std::uint64_t> keys;
    std::vector<std::int64_t> positives;
    std::vector<std::int64_t> negatives;
  };

  std::vector<OnHost> lists_;
};

struct LookUp {
  std::uint64_t const* keys;
  MassView other;
  Step* steps;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const begin = other.RunBegin(keys[i], other.size);
    steps[i] = steps[i] + other.Between(0, begin, other.RunEnd(keys[i], begin));
  }
};

/// A row's width along the curve, times the curve's height there, and that width.
struct AreaOfRow {
  Curve curve;
  MassView own;
  Step const* elsewhere;  ///< Null on a single device.
  Terms<2> units;

  SHARDWOOD_HD Terms<2> operator()(std::size_t i, std::size_t) const {
    auto const row = own.Between(i, i, i + 1);
    auto const width = static_cast<double>(curve == Curve::kRoc ? row.negative : row.positive);
    if (width == 0) return {0, 0};
    auto const step = elsewhere != nullptr ? own.StepAt(i) + elsewhere[i] : own.StepAt(i);
    return {width * step.Height(curve, units), width};
  }
};

/// The least power of two in which `total` stays below 2^62.
double UnitFor(double total) { return PowerOfTwo(ExponentOf(total) - 61); }

Masses MassesOf(Fields const& fields, Column<float> const& predictions, int rank) {
  return {{fields, rank}, predictions.Width() != fields.labels.Width(), true};
}

double AreaOfOutput(Curve curve, Fields const& fields, Column<float> const& predictions,
                    std::size_t output, Terms<2> const& totals) {
  auto& devices = fields.layout->Devices();
  Terms<2> const units{UnitFor(totals[0]), UnitFor(totals[1])};
  std::vector<MassList> lists(devices.Size());
  devices.Run([&](int rank, Stream& stream) {
    auto const n_rows = fields.layout->RowsOn(rank);
    if (n_rows == 0) return;
    lists[rank] = MassList::Of(
        stream, SortedRows::Of(stream, n_rows, predictions.On(rank) + output, predictions.Width()),
        MassesOf(fields, predictions, rank), output, units);
  });
  ForeignLists const foreign{devices, lists};
  auto const [area, width] = Sum<2>(devices, 1, [&](int rank, Summation<2> const& sum) {
    auto const own = lists[rank].View();
    if (own.size == 0) return;
    bool const alone = devices.Size() == 1 && foreign.Size() == 0;
    auto const elsewhere = Buffer<Step>::Zeros(sum.device, alone ? 0 : own.size);
    auto const look_up = [&](MassList const& list) {
      ForEach(sum.device, own.size, LookUp{own.keys, list.View(), elsewhere.Data()});
    };
    for (int distance = 1; distance < devices.Size(); ++distance) {
      auto const other = (rank + distance) % devices.Size();
      if (lists[other].keys.Size() > 0) look_up(lists[other].CopyTo(sum.device, devices.At(other)));
    }
    for (std::size_t i = 0; i < foreign.Size(); ++i) look_up(foreign.CopyTo(sum.device, i));
    sum.Add(own.size, AreaOfRow{curve, own, elsewhere.Data(), units});
  })[0];
  // One division, so that an unweighted ROC area is rounded only once.
  return std::min(area / (width * (curve == Curve::kRoc ? totals[0] : 1)), 1.0);
}

constexpr LabelRange kShares{"AUC and AUCPR need labels from 0 to 1, or one prediction a class.", 0,
                             1};

/// Over the classes, each against the rest, or over the labels.
double MeanArea(Curve curve, Fields const& fields, Column<float> const& predictions) {
  auto const n_outputs = predictions.Width();
  auto const n_labels = fields.labels.Width();
  if (n_labels != 1 && n_labels != n_outputs) {
    Fail("Invalid shape of labels and predictions for AUC: a row has ", n_labels, " labels and ",
         n_outputs, " prediction(s). AUC and AUCPR do not support multi-target-multi-class ",
         "classification.");
  }
  auto const totals = SumOverRows<2>(*fields.layout, n_outputs,
                                     [&](int rank) { return MassesOf(fields, predictions, rank); });
  double sum = 0;
  double sum_of_weights = 0;
  for (std::size_t output = 0; output < n_outputs; ++output) {
    auto const [positive, negative] = totals[output];
    if (IsNan(positive)) CheckLabels(fields, kShares);
    if (!(positive > 0 && negative > 0)) return kUndefined;
    double const weight = curve == Curve::kRoc && n_labels != n_outputs ? positive : 1;
    sum += weight * AreaOfOutput(curve, fields, predictions, output, totals[output]);
    sum_of_weights += weight;
  }
  return sum / sum_of_weights;
}

/// A row's share of its query's area, and 1 for the first row of each query that has one.
struct PrecisionOfRankedRow {
  Query const* queries;
  std::uint32_t const* query_of;
  MassView list;

  SHARDWOOD_HD Terms<2> operator()(std::size_t i, std::size_t) const {
    auto const query = queries[query_of[i]];
    auto const all = list.Between(0, query.begin, query.end);
    if (all.positive == 0 || all.negative == 0 || query.weight == 0) return {0, 0};
    auto const width = static_cast<double>(list.positives[i + 1] - list.positives[i]);
    double const height =
        width > 0 ? list.StepAt(i, query.begin).Height(Curve::kPrecisionRecall, {1, 1}) : 0;
    return {height * width / static_cast<double>(all.positive), i == query.begin ? 1.0 : 0.0};
  }
};

/// As XGBoost has it: the share of all pairs that the predictions put in the order of the labels,
/// where the earlier of two rows with equal labels should come first.
struct PairsOfRankedRow {
  Query const* queries;
  std::uint32_t const* query_of;
  float const* labels;
  float const* scores;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t) const {
    auto const query = queries[query_of[row]];
    if (query.Size() < 3) return {0, 0};
    std::uint64_t half_points = 0;
    for (std::size_t other = query.begin; other < query.end; ++other) {
      bool const later =
          labels[other] < labels[row] || (labels[other] == labels[row] && other > row);
      half_points += (later && scores[other] <= scores[row] ? 1 : 0) +
                     (later && scores[other] < scores[row] ? 1 : 0);
    }
    double const size = query.Size();
    return {query.weight > 0 ? static_cast<double>(half_points) / (size * (size - 1)) : 0,
            row == query.begin ? 1.0 : 0.0};
  }
};

double MeanAreaOfQueries(Curve curve, Fields const& fields, Column<float> const& predictions) {
  if (fields.labels.Width() > 1)
    Fail("AUC and AUCPR do not support multi-output learning-to-rank.");
  RequireOnePrediction(predictions, "AUC with query groups");
  if (curve != Curve::kRoc) {
    CheckLabels(fields, {"PR-AUC supports only binary relevance for learning to rank.", 0, 1});
  }
  Queries const queries{fields};
  double const unit = UnitFor(static_cast<double>(fields.layout->TotalRows()));
  auto const [sum_of_areas, n_queries] =
      Sum<2>(fields.layout->Devices(), 1, [&](int rank, Summation<2> const& sum) {
        auto const& local = queries.On(rank);
        if (curve == Curve::kRoc) {
          sum.Add(local.Rows(), PairsOfRankedRow{local.queries.Data(), local.query_of.Data(),
                                                 fields.labels.On(rank), predictions.On(rank)});
          return;
        }
        auto const list = MassList::Of(sum.device, local.Sort(sum.device, predictions.On(rank)),
                                       {{fields, rank}, false, false}, 0, {unit, unit});
        sum.Add(local.Rows(),
                PrecisionOfRankedRow{local.queries.Data(), local.query_of.Data(), list.View()});
      })[0];
  return n_queries > 0 ? std::min(sum_of_areas / n_queries, 1.0) : kUndefined;
}

double Area(Curve curve, Fields const& fields, Column<float> const& predictions) {
  if (!fields.labels) return kUndefined;
  return fields.queries.empty() ? MeanArea(curve, fields, predictions)
                                : MeanAreaOfQueries(curve, fields, predictions);
}

}  // namespace

double RocAuc(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return Area(Curve::kRoc, fields, predictions);
}

double PrAuc(LossParameters const&, Fields const& fields, Column<float> const& predictions) {
  return Area(Curve::kPrecisionRecall, fields, predictions);
}

}  // namespace shardwood

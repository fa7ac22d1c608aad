// auc and aucpr of a matrix without queries: the exact area under one curve over all rows.
//
// The rows are never sorted together. Each device sorts its own into a `SortedList`. It then looks
// its predictions up in the list of every other device, one list at a time. That tells each row
// where its step of the whole curve begins and ends, and so its share of the area. In a distributed
// job, each worker does that for one range of the predictions (auc_ranges.h).
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "collective/communicator.h"
#include "metric/auc.h"
#include "metric/auc_pairs.h"
#include "metric/auc_ranges.h"
#include "metric/catalogue.h"
#include "runtime/algorithms.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

/// Writes the weights of the sorted rows, and a last entry of 0 for the prefix sum to fill.
struct WriteFixedPointWeights {
  WeightSplit split;
  std::size_t output;
  Terms<2> per_weight;  ///< The inverses of the units.
  std::uint32_t const* rows;
  std::size_t n_rows;
  std::int64_t* positives;
  std::int64_t* negatives;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const weights = i < n_rows ? split(rows[i], output) : Terms<2>{};
    positives[i] = static_cast<std::int64_t>(weights[0] * per_weight[0]);
    negatives[i] = static_cast<std::int64_t>(weights[1] * per_weight[1]);
  }
};

/// Adds to the step of each of this device's rows what the rows of another list contribute to it.
struct LookUp {
  std::uint64_t const* keys;
  SortedListView other;
  CurveStep* steps;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const begin = other.RunBegin(keys[i], other.size);
    steps[i] = steps[i] + other.Between(0, begin, other.RunEnd(keys[i], begin));
  }
};

/// A row's strip of the area, and the width of that strip. The width is the row's negative weight
/// on a ROC curve, and its positive weight on a precision-recall curve.
struct AreaOfRow {
  Curve curve;
  SortedListView own;
  CurveStep const* elsewhere;  ///< From `LookUp`. Null if there are no other lists.
  CurveStep earlier_ranges;
  Terms<2> units;

  SHARDWOOD_HD Terms<2> operator()(std::size_t i, std::size_t) const {
    auto const row = own.Between(i, i, i + 1);
    auto const width = static_cast<double>(curve == Curve::kRoc ? row.negative : row.positive);
    if (width == 0) return {0, 0};
    auto const step = elsewhere != nullptr ? own.StepAt(i) + elsewhere[i] : own.StepAt(i);
    return {width * (step + earlier_ranges).Height(curve, units), width};
  }
};

WeightSplit WeightSplitOf(Fields const& fields, Column<float> const& predictions, int rank) {
  return {{fields, rank}, predictions.Width() != fields.labels.Width(), true};
}

/// `totals` holds the positive and the negative weight of all rows, for this output.
double AreaOfOutput(Communicator& comm, Curve curve, Fields const& fields,
                    Column<float> const& predictions, std::size_t output, Terms<2> const& totals) {
  auto& devices = fields.layout->Devices();
  Terms<2> const units{UnitFor(totals[0]), UnitFor(totals[1])};
  std::vector<SortedList> lists(devices.Size());
  devices.Run([&](int rank, Stream& stream) {
    auto const n_rows = fields.layout->RowsOn(rank);
    if (n_rows == 0) return;
    lists[rank] = SortedList::Of(
        stream, SortedRows::Of(stream, n_rows, predictions.On(rank) + output, predictions.Width()),
        WeightSplitOf(fields, predictions, rank), output, units);
  });
  auto const earlier_ranges =
      comm.IsDistributed() ? DealRowsByRange(comm, devices, &lists) : CurveStep{};
  auto const [area, width] =
      SumOverDevices<2>(comm, devices, 1, [&](int rank, Summation<2> const& sum) {
        auto const own = lists[rank].View();
        if (own.size == 0) return;
        bool const alone = devices.Size() == 1;
        auto const elsewhere = Buffer<CurveStep>::Zeros(sum.stream, alone ? 0 : own.size);
        auto const look_up = [&](SortedList const& list) {
          ForEach(sum.stream, own.size, LookUp{own.keys, list.View(), elsewhere.Data()});
        };
        for (int distance = 1; distance < devices.Size(); ++distance) {
          auto const other = (rank + distance) % devices.Size();
          if (lists[other].keys.Size() > 0)
            look_up(lists[other].CopyTo(sum.stream, devices.At(other)));
        }
        sum.Add(own.size, AreaOfRow{curve, own, elsewhere.Data(), earlier_ranges, units});
      })[0];
  // One division, so that an unweighted ROC area is rounded only once.
  return std::min(area / (width * (curve == Curve::kRoc ? totals[0] : 1)), 1.0);
}

constexpr LabelRange kShares{"AUC and AUCPR need labels from 0 to 1, or one prediction a class.", 0,
                             1};

/// The mean over the outputs. These are either classes, each taken against the rest, or the labels
/// of a multi-label matrix. As in XGBoost, a class's ROC area counts by the weight of its rows.
double MeanArea(Communicator& comm, Curve curve, Fields const& fields,
                Column<float> const& predictions) {
  auto const n_outputs = predictions.Width();
  auto const n_labels = fields.labels.Width();
  if (n_labels != 1 && n_labels != n_outputs) {
    Fail("Invalid shape of labels and predictions for AUC: a row has ", n_labels, " labels and ",
         n_outputs, " prediction(s). AUC and AUCPR do not support multi-target-multi-class ",
         "classification.");
  }
  // The CPU is quicker with the curve, whose passes read memory in order.
  if (curve == Curve::kRoc && !comm.IsDistributed() && fields.layout->Devices().IsGpu()) {
    if (auto const area = RocAreaFromPairs(fields, predictions)) return *area;
  }
  auto const totals = SumOverRows<2>(comm, *fields.layout, n_outputs, [&](int rank) {
    return WeightSplitOf(fields, predictions, rank);
  });
  double sum = 0;
  double sum_of_weights = 0;
  for (std::size_t output = 0; output < n_outputs; ++output) {
    auto const [positive, negative] = totals[output];
    // NaN means that a label is out of range. `CheckLabels` finds it and throws.
    if (IsNan(positive)) CheckLabels(comm, fields, kShares);
    if (!(positive > 0 && negative > 0)) return kUndefinedArea;
    double const weight = curve == Curve::kRoc && n_labels != n_outputs ? positive : 1;
    sum += weight * AreaOfOutput(comm, curve, fields, predictions, output, totals[output]);
    sum_of_weights += weight;
  }
  return sum / sum_of_weights;
}

double Area(Communicator& comm, Curve curve, Fields const& fields,
            Column<float> const& predictions) {
  NvtxRange const range{"auc metric"};
  if (!fields.labels) return kUndefinedArea;
  return fields.queries.empty() ? MeanArea(comm, curve, fields, predictions)
                                : MeanAreaOfQueries(comm, curve, fields, predictions);
}

}  // namespace

SortedList SortedList::Of(Stream& stream, SortedRows sorted, WeightSplit const& split,
                          std::size_t output, Terms<2> const& units) {
  auto const n = sorted.rows.Size();
  SortedList list{std::move(sorted.keys), {stream, n + 1}, {stream, n + 1}};
  ForEach(stream, n + 1,
          WriteFixedPointWeights{split,
                                 output,
                                 {1 / units[0], 1 / units[1]},
                                 sorted.rows.Data(),
                                 n,
                                 list.positives.Data(),
                                 list.negatives.Data()});
  list.AddUpWeights(stream);
  return list;
}

void SortedList::AddUpWeights(Stream& stream) const {
  ExclusiveSum(stream, positives.Span());
  ExclusiveSum(stream, negatives.Span());
}

SortedList SortedList::CopyTo(Stream& stream, Stream& own) const {
  stream.WaitFor(own);
  auto const copy = [&]<typename T>(Buffer<T> const& from) {
    Buffer<T> to{stream, from.Size()};
    stream.CopyFrom(own, to.Data(), from.Address(), from.Size() * sizeof(T));
    return to;
  };
  return {copy(keys), copy(positives), copy(negatives)};
}

double RocAuc(Communicator& comm, LossParameters const&, Fields const& fields,
              Column<float> const& predictions) {
  return Area(comm, Curve::kRoc, fields, predictions);
}

double PrAuc(Communicator& comm, LossParameters const&, Fields const& fields,
             Column<float> const& predictions) {
  return Area(comm, Curve::kPrecisionRecall, fields, predictions);
}

}  // namespace shardwood

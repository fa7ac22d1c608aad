// The parts of an exact area under the ROC or precision-recall curve. auc.cu uses them for one
// curve over all rows, and ranking.cu for one curve per query. Only `.cu` files may include this.
//
// A curve takes the rows by falling prediction. Each run of equal predictions is one step of it,
// which follows from the positive and negative weight before the run and within it. Weights are
// added as fixed-point integers, so that their sums are the same however the rows are spread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "objective/labels.h"
#include "objective/queries.h"
#include "objective/sum.h"

namespace shardwood {

enum class Curve : std::uint8_t { kRoc, kPrecisionRecall };

constexpr double kUndefinedArea = std::numeric_limits<double>::quiet_NaN();

/// The fixed-point weights before a run of equal predictions, and within it.
struct CurveStep {
  std::int64_t positive_before;
  std::int64_t negative_before;
  std::int64_t positive;
  std::int64_t negative;

  SHARDWOOD_HD CurveStep operator+(CurveStep const& other) const {
    return {positive_before + other.positive_before, negative_before + other.negative_before,
            positive + other.positive, negative + other.negative};
  }

  /// The curve's mean height over this step. For ROC it is the weight of the true positives, which
  /// the caller divides by that of all positives. Otherwise it is the precision. `units` holds the
  /// fixed-point units of positive and of negative weight.
  [[nodiscard]] SHARDWOOD_HD double Height(Curve curve, Terms<2> const& units) const {
    double const found_before = static_cast<double>(positive_before) * units[0];
    double const found = static_cast<double>(positive) * units[0];
    if (curve == Curve::kRoc) return found_before + found / 2;
    // True and false positives both grow linearly along the step. Precision therefore moves on a
    // hyperbola, from its value before the step towards that of the step's own rows. The mean of
    // that hyperbola has a closed form.
    double const before = found_before + static_cast<double>(negative_before) * units[1];
    double const within = found + static_cast<double>(negative) * units[1];
    if (before == 0) return found / within;
    double const growth = within / before;
    return found / within + (found_before / before - found / within) * (Log1p(growth) / growth);
  }
};

/// One device's rows in the order of a curve. `keys` are those of `SortedRows`. `positives` and
/// `negatives` are exclusive prefix sums of the rows' weights, with `size + 1` entries each.
struct SortedListView {
  std::uint64_t const* keys;
  std::int64_t const* positives;
  std::int64_t const* negatives;
  std::size_t size;

  /// The step that the entries [begin, end) make on a curve which starts at entry `origin`.
  [[nodiscard]] SHARDWOOD_HD CurveStep Between(std::size_t origin, std::size_t begin,
                                               std::size_t end) const {
    return {positives[begin] - positives[origin], negatives[begin] - negatives[origin],
            positives[end] - positives[begin], negatives[end] - negatives[begin]};
  }

  /// The end of the run of entries that equal `key`. No entry from `from` on may be less than it.
  [[nodiscard]] SHARDWOOD_HD std::size_t RunEnd(std::uint64_t key, std::size_t from) const {
    if (from == size || keys[from] != key) return from;
    return PartitionPoint(from, size, [&](std::size_t i) { return keys[i] == key; });
  }
  /// The first entry in [0, to) that is not less than `key`, or else `to`.
  [[nodiscard]] SHARDWOOD_HD std::size_t RunBegin(std::uint64_t key, std::size_t to) const {
    if (to == 0 || keys[to - 1] < key) return to;
    return PartitionPoint(std::size_t{0}, to, [&](std::size_t i) { return keys[i] < key; });
  }

  /// The step that entry `i` belongs to, on a curve which starts at entry `origin`.
  [[nodiscard]] SHARDWOOD_HD CurveStep StepAt(std::size_t i, std::size_t origin = 0) const {
    return Between(origin, RunBegin(keys[i], i), RunEnd(keys[i], i + 1));
  }
};

/// Splits a row's weight into a positive and a negative part. Both are NaN if the label, as the
/// positive share, lies outside [0, 1].
struct WeightSplit {
  LabelledRows rows;
  bool label_is_class;  ///< A row is positive for the output that its label names.
  bool weighted;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t output) const {
    double const weight = weighted ? rows.Weight(row) : 1;
    float const label = rows.Label(row, output);
    double const share = label_is_class ? (label == static_cast<float>(output) ? 1 : 0) : label;
    if (!(share >= 0 && share <= 1)) return {kUndefinedArea, kUndefinedArea};
    return {weight * share, weight * (1 - share)};
  }
};

/// The fixed-point unit for weights that add up to `total`: the least power of two that keeps the
/// total below 2^62 units.
inline double UnitFor(double total) { return PowerOfTwo(ExponentOf(total) - 61); }

/// Owns the arrays of a `SortedListView`.
struct SortedList {
  Buffer<std::uint64_t> keys;
  Buffer<std::int64_t> positives;
  Buffer<std::int64_t> negatives;

  /// Queues the prefix sums over `sorted`, in `units` of positive and of negative weight.
  static SortedList Of(Stream& stream, SortedRows sorted, WeightSplit const& split,
                       std::size_t output, Terms<2> const& units);

  /// Queues turning the rows' weights, and one last entry, into the prefix sums.
  void AddUpWeights(Stream& stream) const;

  /// Queues copying this list to the device of `stream`. `own` is the stream that built it.
  [[nodiscard]] SortedList CopyTo(Stream& stream, Stream& own) const;

  [[nodiscard]] SortedListView View() const {
    return {keys.Data(), positives.Data(), negatives.Data(), keys.Size()};
  }
};

/// auc or aucpr of a matrix with queries: the mean of their areas. It is defined in ranking.cu.
double MeanAreaOfQueries(Communicator& comm, Curve curve, Fields const& fields,
                         Column<float> const& predictions);

}  // namespace shardwood

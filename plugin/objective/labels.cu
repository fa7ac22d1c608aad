#include <cmath>

#include "objective/labels.h"
#include "runtime/error.h"
#include "runtime/for_each.h"
#include "runtime/math.h"

namespace shardwood {
namespace {

struct KeyIfOutside {
  float const* values;
  LabelRange range;

  SHARDWOOD_HD Totals<1> operator()(std::size_t i) const {
    float const value = values[i];
    bool const inside = value >= range.lowest && value <= range.highest &&
                        (!range.whole_numbers || std::floor(value) == value);
    return {inside ? Identity(Op::kMax) : OrderedBits(value)};
  }
};

}  // namespace

std::optional<float> FindOutside(Communicator& comm, Column<float> const& values,
                                 LabelRange const& range) {
  auto const& layout = *values.Rows();
  auto const key =
      layout.Devices().Reduce(comm, Op::kMax, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        Accumulate<Op::kMax, 1>(stream, layout.RowsOn(rank) * values.Width(),
                                KeyIfOutside{values.On(rank), range}, out);
      })[0];
  if (key == Identity(Op::kMax)) return std::nullopt;
  return FromOrderedBits(static_cast<std::uint32_t>(key));
}

void RequireLabels(Fields const& fields) {
  if (!fields.labels) {
    Fail("Invalid shape of labels: the matrix has ", fields.layout->TotalRows(),
         " rows and no labels.");
  }
}

void RequireOneLabel(Fields const& fields, char const* user) {
  RequireLabels(fields);
  if (fields.labels.Width() != 1) {
    Fail("Invalid shape of labels: ", user, " takes one label a row, not ", fields.labels.Width(),
         ". It does not support multi-target labels.");
  }
}

void RequireRowWeights(Fields const& fields) {
  if (!fields.query_weights.empty()) Fail("Row-wise metric does not support query group weights.");
}

void RequireOnePrediction(Column<float> const& predictions, char const* user) {
  if (predictions.Width() != 1) {
    Fail("Invalid shape of labels and predictions: ", user, " takes one prediction a row, not ",
         predictions.Width(), ".");
  }
}

void RequireSortable(std::size_t n_rows) {
  constexpr auto kLimit = std::numeric_limits<std::uint32_t>::max() - 1;
  if (n_rows > kLimit) {
    Fail("This objective or metric would sort ", n_rows, " rows, and the limit is ", kLimit, ".");
  }
}

void CheckLabels(Communicator& comm, Fields const& fields, LabelRange const& range) {
  RequireLabels(fields);
  if (auto const label = FindOutside(comm, fields.labels, range)) {
    Fail(std::isfinite(*label) ? range.requirement
                               : "Label contains NaN, infinity or a value too large.",
         " Found the label ", *label, ".");
  }
}

}  // namespace shardwood

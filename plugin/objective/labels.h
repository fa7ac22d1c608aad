// How kernels read labels and weights, and the checks on them that objectives and metrics share.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>

#include "collective/communicator.h"
#include "data/fields.h"
#include "runtime/portable.h"

namespace shardwood {

/// Weights on a device. Null stands for all ones.
struct Weights {
  float const* values;

  SHARDWOOD_HD float operator[](std::size_t i) const { return values != nullptr ? values[i] : 1; }
};

/// One device's labels and weights. If a row has only one label, every output uses it.
class LabelledRows {
 public:
  LabelledRows(Fields const& fields, int rank)
      : labels_{fields.labels.On(rank)},
        width_{fields.labels.Width()},
        weights_{fields.weights.On(rank)} {}

  [[nodiscard]] SHARDWOOD_HD float Label(std::size_t row, std::size_t output = 0) const {
    return labels_[width_ == 1 ? row : row * width_ + output];
  }
  [[nodiscard]] SHARDWOOD_HD float Weight(std::size_t row) const { return weights_[row]; }

 private:
  float const* labels_;
  std::size_t width_;
  Weights weights_;
};

/// The labels that a loss accepts. Both ends are included.
struct LabelRange {
  char const* requirement = "";  ///< The start of the error message.
  float lowest = std::numeric_limits<float>::lowest();
  float highest = std::numeric_limits<float>::max();
  bool whole_numbers = false;
};

/// The largest value outside `range`, if there is one. NaN is outside. Waits for the devices.
std::optional<float> FindOutside(Communicator& comm, Column<float> const& values,
                                 LabelRange const& range);

/// Throws unless there are labels.
void RequireLabels(Fields const& fields);
/// Throws unless each row has one label. `user` names the objective or metric in the message.
void RequireOneLabel(Fields const& fields, char const* user);
/// Throws if the weights belong to queries.
void RequireRowWeights(Fields const& fields);
/// Throws unless each row has one prediction.
void RequireOnePrediction(Column<float> const& predictions, char const* user);
/// Throws if there are too many rows for the 32-bit row numbers that sorting uses.
void RequireSortable(std::size_t n_rows);
/// Throws unless there are labels, and all are in `range`. Waits for the devices.
void CheckLabels(Communicator& comm, Fields const& fields, LabelRange const& range = {});

}  // namespace shardwood

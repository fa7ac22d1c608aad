// The rows of all workers in order of time, for survival:cox and its metric.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "objective/all_gather.h"
#include "objective/labels.h"

namespace shardwood {

/// A positive label is the time of an event. A negative label is minus the time at which the row
/// was censored. Everything here lies in host memory.
struct CoxTimeline {
  std::vector<float> labels;         ///< By global row.
  std::vector<std::uint32_t> order;  ///< The global rows, from the earliest time to the latest.

  static CoxTimeline Of(Communicator& comm, Fields const& fields) {
    RequireOneLabel(fields, "Cox regression");
    CoxTimeline timeline{AllGatherRows(comm, fields.labels)};
    timeline.order =
        ArgSortOnHost(fields.layout->Devices().GetContext(), timeline.labels.size(),
                      [&](std::size_t row) { return std::fabs(timeline.labels[row]); });
    return timeline;
  }

  /// `i` is an index into `order`.
  [[nodiscard]] bool IsEvent(std::size_t i) const { return labels[order[i]] > 0; }

  /// For each entry of `order`, the total hazard of its risk set: the rows whose time is the same
  /// or later. `hazards` has a value for each global row.
  template <typename T>
  [[nodiscard]] std::vector<double> AtRisk(std::vector<T> const& hazards) const {
    std::vector<double> sums(order.size());
    double sum = 0;
    for (auto i = order.size(); i-- > 0;) sums[i] = sum += hazards[order[i]];
    // Rows with the same time share the risk set of the first of them, as in Breslow's method.
    for (std::size_t i = 1; i < order.size(); ++i) {
      if (std::fabs(labels[order[i]]) == std::fabs(labels[order[i - 1]])) sums[i] = sums[i - 1];
    }
    return sums;
  }
};

}  // namespace shardwood

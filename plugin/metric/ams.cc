// ams@share: the approximate median significance of the Higgs boson challenge. Every worker
// computes it in host memory, from the rows of all workers.
#include <algorithm>
#include <cmath>
#include <cstddef>

#include "metric/catalogue.h"
#include "objective/all_gather.h"
#include "objective/functions.h"
#include "objective/labels.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"

namespace shardwood {
namespace {

/// `signal` and `background` are the weights of the selected positive and negative rows.
double Significance(double signal, double background) {
  background += 10;  // The challenge's regularisation term.
  return std::sqrt(2 * ((signal + background) * Log1p(signal / background) - signal));
}

}  // namespace

/// Selects the given share of the rows, highest predictions first. If that would be no row or
/// exactly all of them, it tries every threshold and returns the best significance.
double Ams(Communicator& comm, LossParameters const& parameters, Fields const& fields,
           Column<float> const& predictions) {
  NvtxRange const range{"ams metric"};
  RequireOneLabel(fields, "ams");
  RequireOnePrediction(predictions, "ams");
  RequireRowWeights(fields);
  if (!(parameters.suffix >= 0))
    Fail("The share in ams@", parameters.suffix, " must not be negative.");
  auto const scores = AllGatherRows(comm, predictions);
  auto const labels = AllGatherRows(comm, fields.labels);
  auto const weights = AllGatherWeights(comm, fields);
  auto const n = scores.size();
  auto const order = ArgSortOnHost(fields.layout->Devices().GetContext(), n,
                                   [&](std::size_t row) { return -scores[row]; });
  auto const wanted =
      static_cast<std::size_t>(std::min(parameters.suffix, 2.0F) * static_cast<float>(n));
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

// cox-nloglik: the negative partial log-likelihood of Cox regression, divided by the number of
// events. Every worker computes it in host memory, from the rows of all workers.
#include "objective/cox.h"

#include <cstddef>

#include "metric/catalogue.h"
#include "objective/all_gather.h"
#include "objective/labels.h"
#include "runtime/math.h"
#include "runtime/nvtx.h"

namespace shardwood {

double CoxNll(Communicator& comm, LossParameters const&, Fields const& fields,
              Column<float> const& predictions) {
  NvtxRange const range{"cox metric"};
  RequireOnePrediction(predictions, "cox-nloglik");
  auto const timeline = CoxTimeline::Of(comm, fields);
  auto const hazards = AllGatherRows(comm, predictions);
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

}  // namespace shardwood

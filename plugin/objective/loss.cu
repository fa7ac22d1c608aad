#include "collective/communicator.h"
#include "objective/base_margins.h"
#include "objective/loss.h"
#include "objective/sum.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"
#include "runtime/stats.h"

namespace shardwood {
namespace {

struct ReadPair {
  GradientPair const* planes;
  std::size_t n_rows;

  SHARDWOOD_HD Terms<2> operator()(std::size_t row, std::size_t output) const {
    auto const pair = planes[output * n_rows + row];
    return {pair.grad, pair.hess};
  }
};

}  // namespace

void Loss::PrepareOnce(Communicator& comm, Fields const& fields) {
  bool const stale = fields.version == 0 || fields.version != prepared_version_;
  if (comm.AllConfirm(!stale)) return;
  NvtxRange const range{"prepare objective"};
  if (fields.layout->TotalRows() == 0) Fail("The training matrix is empty: it has no rows.");
  if (fields.all_weights_zero) {
    Fail("All weights are zero: weights must contain at least one non-zero value.");
  }
  if (!TakesQueryWeights() && !fields.query_weights.empty() &&
      fields.query_weights.size() != fields.layout->Rows()) {
    Fail("Number of weights should be equal to number of data points. Only a ranking objective ",
         "takes one weight a query group.");
  }
  prepared_version_ = 0;  // If `Prepare` throws, it may leave the old state half replaced.
  n_outputs_ = Prepare(comm, fields);
  prepared_version_ = fields.version;
}

void Loss::Gradient(Communicator& comm, Fields const& fields, Column<float> const& margins,
                    RandomKey round, Gradients* out) {
  NvtxRange const range{"gradient"};
  PrepareOnce(comm, fields);
  if (margins.Width() != n_outputs_) {
    Fail("Invalid shape of labels: the model has ", margins.Width(),
         " output(s), but this objective and these labels need ", n_outputs_, ".");
  }
  QueueGradient(comm, fields, margins, round, out);
  AddStat(Stat::kGradients);
}

std::vector<float> Loss::Intercept(Communicator& comm, Fields const& fields) {
  NvtxRange const range{"intercept"};
  PrepareOnce(comm, fields);
  return EstimateIntercept(comm, fields);
}

std::vector<float> Loss::NewtonStep(Communicator& comm, Fields const& fields,
                                    std::vector<float> const& from) {
  Fields rows_only;  // An intercept takes no notice of base margins.
  rows_only.layout = fields.layout;
  Gradients gradients{fields.layout, 1, from.size()};
  QueueGradient(comm, fields, BaseMargins(rows_only, from), RandomKey{}, &gradients);
  auto const sums = SumOverRows<2>(comm, *fields.layout, from.size(), [&](int rank) {
    return ReadPair{gradients.On(rank), fields.layout->RowsOn(rank)};
  });
  auto to = from;
  for (std::size_t output = 0; output < to.size(); ++output) {
    auto const [grad, hess] = sums[output];
    if (hess > 0) to[output] -= static_cast<float>(grad / hess);
  }
  return to;
}

}  // namespace shardwood

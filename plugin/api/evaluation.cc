#include "api/evaluation.h"

#include <algorithm>
#include <utility>

#include "api/direct_call.h"
#include "collective/communicator.h"
#include "runtime/error.h"

namespace shardwood::api {

void TransformOnHost(BoosterState const& state, Link link, std::vector<float>* margins) {
  if (link == Link::kIdentity) return;
  auto const call_scope = state.BeginCall();
  auto const n_outputs = state.n_outputs();
  auto const n_rows = margins->size() / n_outputs;
  auto const width = PredictionWidth(link, n_outputs);
  std::vector<float> narrower(width != n_outputs ? n_rows * width : 0);
  auto& cpu = state.Context().On(Device::Cpu());
  StreamScope const scope{cpu};
  Transform(cpu, link, margins->data(), n_rows, n_outputs,
            width != n_outputs ? narrower.data() : margins->data());
  if (width != n_outputs) *margins = std::move(narrower);
}

void TransformForMetrics(BoosterState const& state, Link link, std::vector<float>* margins) {
  auto* const call = DirectCall::Current();
  if (call == nullptr || !call->predictions) return TransformOnHost(state, link, margins);
  if (link == Link::kIdentity) return;
  auto const call_scope = state.BeginCall();
  call->predictions = std::make_shared<Column<float> const>(Transform(link, *call->predictions));
}

std::shared_ptr<Column<float> const> PredictionsOnShards(Communicator& comm,
                                                         std::span<float const> host,
                                                         LayoutPtr const& layout) {
  auto const* const call = DirectCall::Current();
  auto direct = call != nullptr ? call->predictions : nullptr;
  auto const n_rows = layout->Rows();
  auto const own_width = direct ? direct->Width() : host.size() / std::max<std::size_t>(n_rows, 1);
  // Predictions in host memory have no width on a worker without rows.
  auto const own = static_cast<std::int64_t>(own_width);
  std::size_t const width = comm.AllConfirm(direct != nullptr, own) ? own : comm.AllReduceMax(own);
  if (direct && *direct->Rows() == *layout && own_width == width) return direct;

  auto const moved = direct ? direct->ToHost() : std::vector<float>{};
  auto const values = direct ? std::span{moved} : host;
  if (width == 0 || values.size() != n_rows * width) {
    Fail("label and prediction size not match: there are ", values.size(), " predictions for ",
         n_rows, " rows.");
  }
  return std::make_shared<Column<float> const>(Column<float>::FromHost(layout, values, width));
}

}  // namespace shardwood::api

#include "api/booster.h"

#include <utility>

#include "api/collective_call.h"
#include "api/direct_call.h"
#include "runtime/stats.h"

namespace shardwood::api {

Booster::Booster(std::shared_ptr<BoosterState> state)
    : state_{std::move(state)}, predictor_{state_} {
  // The copies of streamed pages fill a GPU, and would leave no room for the rows' new layout.
  state_->on_new_placement = [this] {
    if (builder_.FreePages()) state_->Context().Trim();
  };
}

Booster::~Booster() { state_->on_new_placement = nullptr; }

void Booster::ForgetModel() {
  margins_.Clear();
  predictions_.Clear();
  cut_check_.Clear();
  predictor_.ForgetModel();
}

void Booster::Attract(MatrixView const& matrix) const {
  auto const call_scope = state_->BeginCall();
  (void)state_->Lock(Communicator::Local(), matrix);
}

void Booster::PredictMargins(MatrixView const& matrix, OpenRows const& open_rows,
                             ModelView const& model, TreeSelection trees, bool training,
                             std::vector<float>* out) {
  auto* const call = DirectCall::Current();
  // The round will bring the margins up to date itself.
  bool const for_user = call != nullptr && call->wants_training_margins;
  if (call != nullptr && training && !for_user && state_->grows_on_shards) return out->clear();

  auto const call_scope = state_->BeginCall();
  bool const evaluating = call != nullptr && !training;
  bool const whole_model = trees.begin == 0 && trees.end == model.Trees();
  if (!whole_model || !(evaluating || training || margins_.Has(matrix.shards))) {
    Attract(matrix);
    return predictions_.Predict(matrix, *open_rows(), model, trees, predictor_, out);
  }
  auto const predict_on_shards = [&](Communicator& comm) {
    auto const shards = state_->Lock(comm, matrix);
    (void)shards.FreshFields();
    auto const& margins = margins_.UpToDate(shards, *open_rows(), model, trees.weights, predictor_);
    if (evaluating || for_user) {
      call->predictions = margins.values;
      return out->clear();
    }
    out->resize(matrix.fields.n_rows * margins.values->Width());
    margins.values->Download(*out);
    AddStat(Stat::kMarginDownloads);
  };
  evaluating ? RunCollectively(predict_on_shards) : predict_on_shards(Communicator::Local());
}

}  // namespace shardwood::api

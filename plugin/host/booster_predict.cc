// The booster's predictions: which come from the cached margins, and which from the predictor.
#include "host/booster.h"
#include "host/world.h"
#include "runtime/error.h"

namespace shardwood::host {
namespace {

void LeaveEmpty(ShardBooster::Predictions* out) {
  out->version = 0;
  out->predictions.Resize(0);
}

}  // namespace

void ShardBooster::PredictBatch(DMatrix* matrix, Predictions* out, bool training, Layer begin,
                                Layer end) {
  if (!session_->active) return GBTree::PredictBatch(matrix, out, training, begin, end);
  CheckRange(begin, end);
  if (training) {
    ctx_->Rng().seed(static_cast<std::uint32_t>(RoundKey().For(Purpose::kDropout).Bits()));
    dropped_weights_ = DropTrees(true);
  }
  auto const* weights = training ? TrainingWeights() : model_.TreeWeights();
  auto* const call = DirectCall::Current();
  if (call != nullptr && training && session_->grows_on_shards) return LeaveEmpty(out);

  auto const& info = matrix->Info();
  bool const stays = call != nullptr && !training;
  bool const whole_model = begin == 0 && (end == 0 || end == BoostedRounds());
  if (!whole_model || !(stays || training || margins_.Has(ShardsOf(info)))) {
    return PredictOnce(matrix, out, begin, end, weights);
  }
  auto const predict = [&] {
    auto const lease = session_->Open(info);
    (void)lease.FreshFields();
    auto const& margins = margins_.UpToDate(lease, Source(matrix), model_, weights, *predictor_);
    if (stays) {
      call->predictions = margins.values;
      return LeaveEmpty(out);
    }
    out->version = 0;
    out->predictions.Resize(info.num_row_ * margins.values->Width());
    margins.values->Download(out->predictions.HostVector());
  };
  stays ? Together(predict) : predict();
}

void ShardBooster::InplacePredict(std::shared_ptr<DMatrix> proxy, float missing, Predictions* out,
                                  Layer begin, Layer end) const {
  if (!session_->active) return GBTree::InplacePredict(proxy, missing, out, begin, end);
  CheckRange(begin, end);
  auto const [first_tree, last_tree] = xgboost::gbm::detail::LayerToTree(model_, begin, end);
  if (!predictor_->InplacePredict(proxy, model_, missing, out, first_tree, last_tree)) {
    Fail("shard_predictor cannot read this kind of input in place. Put it in a DMatrix.");
  }
}

void ShardBooster::PredictLeaf(DMatrix* matrix, Values* out, Layer begin, Layer end,
                               bool strict_shape) {
  CheckRange(begin, end);
  GBTree::PredictLeaf(matrix, out, begin, end, strict_shape);
}

void ShardBooster::PredictContribution(DMatrix* matrix, Values* out, Layer begin, Layer end,
                                       bool approximate) {
  CheckRange(begin, end);
  GBTree::PredictContribution(matrix, out, begin, end, approximate);
}

void ShardBooster::PredictInteractionContributions(DMatrix* matrix, Values* out, Layer begin,
                                                   Layer end, bool approximate) {
  CheckRange(begin, end);
  GBTree::PredictInteractionContributions(matrix, out, begin, end, approximate);
}

void ShardBooster::CheckRange(Layer begin, Layer end) const {
  if (!session_->active ||
      (0 <= begin && begin <= (end == 0 ? BoostedRounds() : end) && end <= BoostedRounds()))
    return;
  Fail("Out of range for tree layers: iteration_range is (", begin, ", ", end,
       "), and the model has ", BoostedRounds(), " rounds.");
}

void ShardBooster::PredictOnce(DMatrix* matrix, Predictions* out, Layer begin, Layer end,
                               std::vector<float> const* weights) const {
  (void)session_->Open(matrix->Info());
  // Stock's cache would miss a change of the base margins.
  bool const cacheable = matrix->Info().base_margin_.Empty();
  if (!cacheable) out->version = 0;
  PredictBatchImpl(matrix, out, false, begin, end, weights);
  if (!cacheable) out->version = 0;
}

}  // namespace shardwood::host

#include "api/prediction_cache.h"

#include <utility>

#include "data/hash.h"

namespace shardwood::api {

void PredictionCache::Predict(MatrixView const& matrix, RowSource const& rows,
                              ModelView const& model, TreeSelection trees,
                              Predictor const& predictor, std::vector<float>* out) {
  // Dropout changes the weights of earlier trees in every round.
  if (trees.begin != 0 || trees.weights != nullptr) {
    StartMargins(model, matrix.fields, out);
    if (trees.begin < trees.end) predictor.AddTrees(model, trees, rows, *out);
    return;
  }
  auto entry = Take(matrix.shards);
  auto base_scores = model.BaseScores();
  auto const base_margin_hash = HashOf(matrix.fields.base_margins);
  if (entry.n_trees > trees.end || entry.base_scores != base_scores ||
      entry.base_margin_hash != base_margin_hash || entry.encoding_hash != rows.EncodingHash()) {
    entry = {.base_scores = std::move(base_scores),
             .base_margin_hash = base_margin_hash,
             .encoding_hash = rows.EncodingHash()};
    StartMargins(model, matrix.fields, &entry.margins);
  }
  if (entry.n_trees < trees.end) {
    predictor.AddTrees(model, {entry.n_trees, trees.end}, rows, entry.margins);
  }
  entry.n_trees = trees.end;
  *out = entry.margins;
  std::scoped_lock const lock{mutex_};
  entries_[matrix.shards] = std::move(entry);
}

void PredictionCache::Clear() {
  std::scoped_lock const lock{mutex_};
  entries_.clear();
}

PredictionCache::Entry PredictionCache::Take(std::shared_ptr<ShardedMatrix> const& matrix) {
  std::scoped_lock const lock{mutex_};
  std::erase_if(entries_, [](auto const& entry) { return entry.first.expired(); });
  return std::exchange(entries_[matrix], {});
}

}  // namespace shardwood::api

// Margins in host memory, for the matrices that a booster only predicts.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "api/matrix_view.h"
#include "api/model_view.h"
#include "api/predictor.h"

namespace shardwood::api {

/// Lets a caller who predicts after each round pay only for the new trees.
class PredictionCache {
 public:
  /// Gives [row][output] margins. Several threads may call it at once.
  void Predict(MatrixView const& matrix, RowSource const& rows, ModelView const& model,
               TreeSelection trees, Predictor const& predictor, std::vector<float>* out);
  void Clear();

 private:
  struct Entry {
    std::vector<float> margins;
    int n_trees = 0;  ///< They hold the model's first so many trees.
    std::vector<float> base_scores;
    std::size_t base_margin_hash = 0;
    std::size_t encoding_hash = 0;
  };

  /// Removes the entry, so that neither a failure nor another thread can see it half done.
  Entry Take(std::shared_ptr<ShardedMatrix> const& matrix);

  std::mutex mutex_;
  std::map<std::weak_ptr<ShardedMatrix>, Entry, std::owner_less<>> entries_;
};

}  // namespace shardwood::api

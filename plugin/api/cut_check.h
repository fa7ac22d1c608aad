// Checks that the bins of a matrix without values are fine enough for a model. They are if each of
// its thresholds is one of the matrix's cuts, since all values of a bin then go the same way.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "api/matrix_view.h"
#include "api/model_view.h"
#include "data/cuts.h"
#include "data/input/source.h"

namespace shardwood::api {

/// For a ShardedDMatrix, which answers exactly or not at all: throws unless its `bins` suit trees
/// [begin, end). Null passes.
void CheckSplitsLieOnCuts(FeatureSummary const* bins, ModelView const& model, int begin, int end);

/// Marks the calling thread as evaluating. It is a thread-local for the same reason as
/// `DirectCall`.
class EvaluationScope {
 public:
  EvaluationScope();
  EvaluationScope(EvaluationScope const&) = delete;
  EvaluationScope& operator=(EvaluationScope const&) = delete;
  ~EvaluationScope();
};

/// One booster's check of QuantileDMatrix objects. XGBoost predicts from any of those, and takes a
/// bin's lower edge for its values. Any number of threads may call this at once.
class QuantileCutCheck {
 public:
  /// If the matrix's cuts do not suit `trees`, this throws. It only warns, once for each matrix, in
  /// an `EvaluationScope` or without `may_refuse`. A matrix that it has warned of passes from then
  /// on, so that a custom metric can predict on it.
  void Check(std::shared_ptr<ShardedMatrix> const& matrix, OpenRows const& open_rows,
             ModelView const& model, TreeSelection trees, bool may_refuse);
  void Clear();

 private:
  struct Entry {
    Cuts cuts;
    std::vector<std::uint8_t> categorical;
    int n_trees = 0;  ///< The cuts suit the model's first so many trees.
    bool has_warned = false;
  };

  std::mutex mutex_;
  std::map<std::weak_ptr<ShardedMatrix>, Entry, std::owner_less<>> entries_;
};

}  // namespace shardwood::api

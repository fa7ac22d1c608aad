// The margins that a booster keeps on the shards from round to round.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "api/leaf_cache.h"
#include "api/locked_shards.h"
#include "api/model_view.h"
#include "api/predictor.h"

namespace shardwood::api {

/// One booster's margins on the shards of one matrix.
struct Margins {
  std::shared_ptr<Column<float>> values;  ///< [row][output]
  int n_trees = -1;                       ///< How many trees they hold. -1: they hold nothing.
  std::vector<float> tree_weights;        ///< Of those trees. Empty: all 1.
  std::vector<float> base_score;
  std::size_t base_margin_hash = 0;
  std::size_t encoding_hash = 0;
  LeafCache leaves;
};

/// The margins of the matrices that a booster trains on or evaluates. They are only a cache: adding
/// the same trees in the same order gives the same bits again.
class MarginCache {
 public:
  /// Brings the margins of the locked matrix up to the whole model, and to its current layout.
  /// `weights` is null or holds one factor a tree. The lock guards the result.
  Margins& UpToDate(LockedShards const& shards, RowSource const& source, ModelView const& model,
                    std::vector<float> const* weights, Predictor const& predictor);

  [[nodiscard]] bool Has(std::shared_ptr<ShardedMatrix> const& matrix);
  void Clear();

 private:
  Margins& EntryOf(std::shared_ptr<ShardedMatrix> const& matrix);

  std::mutex mutex_;
  std::map<std::weak_ptr<ShardedMatrix>, Margins, std::owner_less<>> entries_;
};

}  // namespace shardwood::api

#include "api/margin_cache.h"

#include <algorithm>
#include <utility>

#include "objective/base_margins.h"
#include "runtime/nvtx.h"

namespace shardwood::api {

Margins& MarginCache::EntryOf(std::shared_ptr<ShardedMatrix> const& matrix) {
  std::scoped_lock const lock{mutex_};
  std::erase_if(entries_, [](auto const& entry) { return entry.first.expired(); });
  return entries_[matrix];
}

bool MarginCache::Has(std::shared_ptr<ShardedMatrix> const& matrix) {
  std::scoped_lock const lock{mutex_};
  return entries_.contains(matrix);
}

void MarginCache::Clear() {
  std::scoped_lock const lock{mutex_};
  entries_.clear();
}

Margins& MarginCache::UpToDate(LockedShards const& shards, RowSource const& source,
                               ModelView const& model, std::vector<float> const* weights,
                               Predictor const& predictor) {
  NvtxRange const range{"update margins"};
  auto const& fields = shards.Matrix()->CurrentFields();
  auto base_score = model.BaseScores();
  auto const all_weights = weights != nullptr ? *weights : std::vector<float>{};
  auto const n_trees = model.Trees();

  auto& margins = EntryOf(shards.Matrix());
  bool const same_weights =
      margins.n_trees == 0 ||
      (margins.tree_weights.empty() == all_weights.empty() &&
       margins.tree_weights.size() <= all_weights.size() &&
       std::equal(margins.tree_weights.begin(), margins.tree_weights.end(), all_weights.begin()));
  bool const is_prefix = margins.n_trees >= 0 && margins.n_trees <= n_trees && same_weights &&
                         margins.base_score == base_score &&
                         margins.base_margin_hash == fields.hashes.base_margins &&
                         margins.encoding_hash == source.EncodingHash();
  auto first_tree = std::exchange(margins.n_trees, -1);  // A failure leaves them void.
  if (is_prefix) {
    margins.values->Reshard(shards.Rows());
  } else {
    bool const is_repeated = margins.values != nullptr;
    if (margins.encoding_hash != source.EncodingHash()) margins.leaves = {};
    margins.encoding_hash = source.EncodingHash();
    margins.values.reset();
    margins.values = std::make_shared<Column<float>>(BaseMargins(fields, base_score));
    first_tree = 0;
    if (is_repeated && n_trees > 0 && std::cmp_greater_equal(all_weights.size(), n_trees)) {
      auto const values_per_row = source.Values() / std::max<std::size_t>(source.Rows(), 1);
      first_tree = margins.leaves.AddTrees(model, all_weights, shards.Matrix()->Raw(source),
                                           values_per_row, predictor, margins.values.get());
    }
  }
  if (first_tree < n_trees) {
    predictor.AddTrees(model, {first_tree, n_trees, weights}, shards.Matrix()->Raw(source),
                       margins.values.get());
  }
  margins.tree_weights = all_weights;
  margins.base_score = std::move(base_score);
  margins.base_margin_hash = fields.hashes.base_margins;
  margins.n_trees = n_trees;
  return margins;
}

}  // namespace shardwood::api

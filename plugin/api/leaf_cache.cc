#include "api/leaf_cache.h"

#include <algorithm>
#include <utility>

#include "data/layout/memory_model.h"
#include "objective/weighted_sum.h"

namespace shardwood::api {

int LeafCache::AddTrees(ModelView const& model, std::span<float const> weights,
                        RawMatrix const& rows, std::size_t values_per_row,
                        Predictor const& predictor, Column<float>* margins) {
  if (!layers_.empty() &&
      (*layers_[0].values.Rows() != *margins->Rows() || n_trees_ > model.Trees())) {
    *this = {};
  }
  if (layers_.empty()) {
    most_layers_ = CachedLeavesPerRow(*margins->Rows(), values_per_row) / model.Outputs();
  }
  while (n_trees_ < model.Trees() && layers_.size() < most_layers_)
    AddLayer(model, rows, predictor);

  std::vector<Column<float> const*> terms;
  std::vector<float> factors;
  for (auto const& layer : layers_) {
    terms.push_back(&layer.values);
    for (auto const tree : layer.trees) factors.push_back(tree < 0 ? 1 : weights[tree]);
  }
  AddWeightedColumns(terms, factors, margins);
  return n_trees_;
}

void LeafCache::AddLayer(ModelView const& model, RawMatrix const& rows,
                         Predictor const& predictor) {
  Layer layer{EmptySums(rows.Rows(), model.Outputs()), std::vector<int>(model.Outputs(), -1)};
  std::vector<predict::SourceNode> nodes;
  auto end = n_trees_;
  for (; end < model.Trees(); ++end) {
    auto const output = model.ReadTree(end, &nodes);
    auto const places = output == predict::Tree::kAllOutputs
                            ? std::span{layer.trees}
                            : std::span{&layer.trees.at(output), 1};
    if (std::ranges::max(places) >= 0) break;
    std::ranges::fill(places, end);
  }
  predictor.AddTrees(model, {n_trees_, end}, rows, &layer.values);
  layers_.push_back(std::move(layer));
  n_trees_ = end;
}

}  // namespace shardwood::api

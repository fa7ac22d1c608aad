// XGBoost's trees, as `api/` sees them.
#pragma once

#include "api/model_view.h"
#include "src/gbm/gbtree_model.h"

namespace shardwood::adapter {

class TreeModelView final : public api::ModelView {
 public:
  explicit TreeModelView(xgboost::gbm::GBTreeModel const& model) : model_{model} {}

  [[nodiscard]] int Trees() const override { return static_cast<int>(model_.trees.size()); }
  [[nodiscard]] std::uint32_t Features() const override;
  [[nodiscard]] std::uint32_t Outputs() const override;
  [[nodiscard]] std::vector<float> BaseScores() const override;
  [[nodiscard]] std::vector<float> const* TreeWeights() const override {
    return model_.TreeWeights();
  }
  std::uint32_t ReadTree(int index, std::vector<predict::SourceNode>* nodes) const override;

 private:
  xgboost::gbm::GBTreeModel const& model_;
};

}  // namespace shardwood::adapter

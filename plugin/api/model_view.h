// XGBoost's model, as an adapter presents it for the length of a call.
#pragma once

#include <cstdint>
#include <vector>

#include "predict/forest/forest.h"

namespace shardwood::api {

class ModelView {
 public:
  virtual ~ModelView() = default;

  [[nodiscard]] virtual int Trees() const = 0;
  [[nodiscard]] virtual std::uint32_t Features() const = 0;
  [[nodiscard]] virtual std::uint32_t Outputs() const = 0;
  /// Each output's margin before the first tree.
  [[nodiscard]] virtual std::vector<float> BaseScores() const = 0;
  /// One factor a tree if the model was trained with dropout, and otherwise null.
  [[nodiscard]] virtual std::vector<float> const* TreeWeights() const = 0;

  /// Fills `nodes`, which may point into the model. Returns the output that the tree adds to, or
  /// `predict::Tree::kAllOutputs` if it has vector leaves.
  virtual std::uint32_t ReadTree(int index, std::vector<predict::SourceNode>* nodes) const = 0;
};

/// Trees [begin, end) of a model.
struct TreeSelection {
  int begin = 0;
  int end = 0;
  /// Null, or one factor for each tree of the whole model.
  std::vector<float> const* weights = nullptr;
};

}  // namespace shardwood::api

// The result of tree growth: one tree in host memory, from which the adapter fills a `RegTree`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardwood {

/// A grown tree, numbered as XGBoost would: the root is 0, and each split takes the next two ids.
struct Tree {
  struct Split {
    int node;
    std::uint32_t feature;
    float threshold;
    std::vector<std::uint32_t> categories;  ///< A bit for each that goes right. Empty if numeric.
    bool default_left;
    float gain;
  };

  std::size_t n_targets = 0;       ///< The gradients of a row that chose the splits.
  std::size_t n_outputs = 0;       ///< The values of one leaf.
  std::vector<Split> splits;       ///< Split i makes the nodes 2i + 1 and 2i + 2.
  std::vector<double> covers;      ///< [node]: the sum of the hessians.
  std::vector<float> weights;      ///< [node][target], before the learning rate.
  std::vector<float> own_weights;  ///< [node][target]: see `NodeTarget::own_weight`.
  std::vector<float> values;       ///< [node][output]: what a leaf adds to the margins.

  [[nodiscard]] std::size_t Nodes() const { return covers.size(); }
};

}  // namespace shardwood

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "predict/forest.h"
#include "predict/job.h"
#include "predict/linked.h"
#include "predict/mirror.h"

namespace shardwood::predict {

/// A forest, with all that is made from it and kept on the devices. Any number of threads may
/// predict at once, though not during `Append`. It must outlive its jobs.
class Model {
 public:
  Model(std::uint32_t n_features, std::uint32_t n_outputs) : forest_{n_features, n_outputs} {}

  [[nodiscard]] Forest const& Trees() const { return forest_; }
  void Append(std::span<SourceNode const> source, std::uint32_t output) {
    forest_.Append(source, output);
  }

  /// Adds the trees, in order, to [row][output] margins. `n_rows` decides which layout pays off.
  [[nodiscard]] Job Margins(TreeRange const& range, std::size_t n_rows) const;
  /// Gives [row][tree] leaf ids.
  [[nodiscard]] Job LeafIds(std::uint32_t n_trees) const;

 private:
  [[nodiscard]] ForestView On(Device& device) const;
  [[nodiscard]] double WalkNanoseconds(TreeRange const& range) const;

  Forest forest_;
  Mirror<Tree> trees_;
  Mirror<Node> nodes_;
  Mirror<std::uint32_t> categories_;
  Mirror<float> leaf_vectors_;
};

}  // namespace shardwood::predict

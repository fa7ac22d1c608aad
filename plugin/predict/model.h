#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "predict/forest/forest.h"
#include "predict/pipeline/job.h"
#include "predict/forest/linked.h"
#include "predict/forest/mirror.h"
#include "predict/forest/padded.h"
#include "predict/shap/shap_plan.h"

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
  /// `stream` must be current.
  [[nodiscard]] ForestView On(Stream& stream) const;

  /// Adds the trees, in order, to [row][output] margins. `n_rows` decides which layout pays off.
  [[nodiscard]] Job Margins(TreeRange const& range, std::size_t n_rows) const;
  /// Gives [row][tree] leaf ids.
  [[nodiscard]] Job LeafIds(std::uint32_t n_trees) const;
  /// Give what shap.h describes.
  [[nodiscard]] Job Shap(TreeRange const& range, bool interactions) const;
  [[nodiscard]] Job ApproxContribs(TreeRange const& range, bool interactions) const;
  /// The trees' part of each output's bias.
  [[nodiscard]] std::vector<double> Expectations(TreeRange const& range) const;

 private:
  using LinkedWork = std::function<void(Stream&, LinkedView const&, RawView const&, float*)>;

  /// A job that runs `work` on the linked layout of `range`.
  [[nodiscard]] Job LinkedJob(TreeRange const& range, std::size_t width, LinkedWork work) const;
  /// Null if that layout does not fit, or has not paid off yet. Only the last range's is kept.
  [[nodiscard]] std::shared_ptr<PaddedForest const> Padded(TreeRange const& range,
                                                           std::size_t n_rows) const;
  [[nodiscard]] ShapPlan const& Plan() const;

  Forest forest_;
  Mirror<Tree> trees_;
  Mirror<Node> nodes_;
  Mirror<std::uint32_t> categories_;
  Mirror<float> leaf_vectors_;

  mutable std::mutex mutex_;
  mutable struct {
    TreeRange range;
    std::size_t n_rows = 0;  ///< That have been predicted with it.
    std::shared_ptr<PaddedForest const> layout;
  } padded_;
  mutable ShapPlan plan_;
};

}  // namespace shardwood::predict

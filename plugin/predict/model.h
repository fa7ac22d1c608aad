// The entry to prediction: a booster's trees, and the kinds of prediction that they can make.
//
// A prediction has two halves. `Model` gives a `Job`, which says what to compute. Then
// `HostRowPipeline` (for rows in host memory) or `PredictResident` (for rows on a GPU) brings the
// rows to the devices and runs the job there. A job can also run directly on the shards of a
// matrix. A few rows on a GPU skip all that: see few_rows.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "predict/forest/compact.h"
#include "predict/forest/forest.h"
#include "predict/forest/linked.h"
#include "predict/forest/padded.h"
#include "predict/forest/replicas.h"
#include "predict/pipeline/job.h"
#include "predict/shap/shap_plan.h"

namespace shardwood::predict {

/// A range of trees and its base scores, which have arrived on a device. Any CUDA stream may
/// therefore read them.
struct ReadyTrees {
  TreeRange range;
  std::vector<float> base_scores;
  Buffer<float> weights_on_device;
  Buffer<float> base_scores_on_device;
  LinkedView view;
  CompactView compact;  ///< Null pointers if that format cannot hold the trees.
  bool has_vector_leaves;
};

/// A forest, and what is derived from it on first need: its other formats, its SHAP plan, and their
/// copies on the GPUs. Any number of threads may predict at once, but none during `Append`. A model
/// must outlive its jobs.
class Model {
 public:
  Model(std::uint32_t n_features, std::uint32_t n_outputs) : forest_{n_features, n_outputs} {}

  [[nodiscard]] Forest const& Trees() const { return forest_; }
  void Append(std::span<SourceNode const> source, std::uint32_t output) {
    forest_.Append(source, output);
    ready_.clear();
  }
  /// The forest as work on `stream` can read it. Uploads what is missing. `stream` must be current.
  [[nodiscard]] ForestView On(Stream& stream) const;

  /// The trees of `range` on the device of `stream`, which must be current. Only a call that
  /// differs from the one before uploads anything, and then waits for that.
  [[nodiscard]] std::shared_ptr<ReadyTrees const> Ready(
      Stream& stream, TreeRange const& range, std::vector<float> const& base_scores) const;

  /// Adds the trees, in order, to margins that are [row][output]. `n_rows` is the number of rows to
  /// come. It only serves to decide whether making another format pays off.
  [[nodiscard]] Job Margins(TreeRange const& range, std::size_t n_rows) const;
  /// Writes the id of the leaf that each row reaches in the first `n_trees` trees, as [row][tree].
  [[nodiscard]] Job LeafIds(std::uint32_t n_trees) const;
  /// These two write exact and approximate SHAP values, in the shape that shap/shap.h describes.
  [[nodiscard]] Job Shap(TreeRange const& range, bool interactions) const;
  [[nodiscard]] Job ApproxContribs(TreeRange const& range, bool interactions) const;
  /// For each output, the expected value of the trees. With the base margin added, it is the bias
  /// of the SHAP values.
  [[nodiscard]] std::vector<double> Expectations(TreeRange const& range) const;

 private:
  using LinkedWork = std::function<void(Stream&, LinkedView const&, RawView const&, float*)>;

  /// The formats other than the linked one in which a range of trees is at hand.
  struct Formats {
    std::shared_ptr<PaddedForest const> padded;
    CompactForest const* compact;
  };

  /// A job that runs `work` on the trees of `range` in the linked format. It writes `width` values
  /// for each row.
  [[nodiscard]] Job LinkedJob(TreeRange const& range, std::size_t width, LinkedWork work) const;
  /// Makes the format that suits the trees of `range`, once enough rows have been predicted with
  /// them. Only the most recent range is cached.
  [[nodiscard]] Formats FormatsFor(TreeRange const& range, std::size_t n_rows) const;
  /// The SHAP plan, brought up to date with the forest.
  [[nodiscard]] ShapPlan const& Plan() const;

  Forest forest_;
  GpuReplicas<Tree> trees_;
  GpuReplicas<Node> nodes_;
  GpuReplicas<std::uint32_t> categories_;
  GpuReplicas<float> leaf_vectors_;

  mutable std::mutex mutex_;  ///< Guards `recent_`, `compact_` and `plan_`.
  mutable struct {
    TreeRange range;
    std::size_t n_rows = 0;  ///< How many rows have been predicted with this range.
    Formats formats;
  } recent_;
  mutable CompactForest compact_;
  mutable ShapPlan plan_;

  mutable std::mutex ready_mutex_;  ///< Its own, so that a few rows never wait for a format.
  mutable std::map<Device const*, std::shared_ptr<ReadyTrees const>> ready_;
};

}  // namespace shardwood::predict

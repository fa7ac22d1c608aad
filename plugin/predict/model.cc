#include "predict/model.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "predict/shap/shap.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"

namespace shardwood::predict {
namespace {

bool IsNumeric(Forest const& forest, TreeRange const& range) {
  return std::ranges::none_of(std::span{forest.shapes}.subspan(range.begin, range.Size()),
                              &TreeShape::has_categories);
}

}  // namespace

ForestView Model::On(Stream& stream) const {
  return {trees_.On(stream, forest_.trees),
          nodes_.On(stream, forest_.nodes),
          categories_.On(stream, forest_.categories),
          leaf_vectors_.On(stream, forest_.leaf_vectors),
          forest_.n_features,
          forest_.n_outputs};
}

std::shared_ptr<ReadyTrees const> Model::Ready(Stream& stream, TreeRange const& range,
                                               std::vector<float> const& base_scores) const {
  std::scoped_lock const lock{ready_mutex_};
  auto& ready = ready_[&stream.GetDevice()];
  // Bits are compared, because a score of -0 gives other bits than one of +0.
  auto const bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  if (ready && ready->range == range &&
      std::ranges::equal(ready->base_scores, base_scores, {}, bits, bits)) {
    return ready;
  }
  auto made = std::make_shared<ReadyTrees>(ReadyTrees{
      range, base_scores, {stream, std::span{range.weights}}, {stream, std::span{base_scores}}});
  made->view = {On(stream), range.begin, range.end, made->weights_on_device.Data(),
                IsNumeric(forest_, range)};
  if (CompactForest::Holds(forest_, range)) {
    std::scoped_lock const formats_lock{mutex_};
    compact_.Extend(forest_);
    made->compact = compact_.On(stream);
  }
  made->has_vector_leaves =
      std::ranges::count(std::span{forest_.trees}.subspan(range.begin, range.Size()),
                         Tree::kAllOutputs, &Tree::output) > 0;
  stream.Synchronize();
  return ready = std::move(made);
}

Model::Formats Model::FormatsFor(TreeRange const& range, std::size_t n_rows) const {
  // Making a format takes about as long as predicting this many rows without it. So it is made only
  // once that many have come, in one call or in several.
  constexpr std::size_t kBreakEvenRows = 2048;
  // Most boosting rounds add fewer trees than this, and another format would not pay off for those.
  constexpr std::size_t kMinTrees = 8;
  if (range.Size() < kMinTrees) return {};
  std::scoped_lock const lock{mutex_};
  if (recent_.range != range) recent_ = {range};
  if (recent_.n_rows < kBreakEvenRows && recent_.n_rows + n_rows >= kBreakEvenRows) {
    NvtxRange const nvtx{"pad trees"};
    recent_.formats = {PaddedForest::Make(forest_, range)};
    if (!recent_.formats.padded && CompactForest::Holds(forest_, range)) {
      recent_.formats.compact = &compact_;
    }
  }
  // Also for an old range: after `Append`, it must grow before any thread reads it.
  if (recent_.formats.compact != nullptr) compact_.Extend(forest_);
  recent_.n_rows += n_rows;
  return recent_.formats;
}

ShapPlan const& Model::Plan() const {
  std::scoped_lock const lock{mutex_};
  plan_.Extend(forest_);
  return plan_;
}

Job Model::LinkedJob(TreeRange const& range, std::size_t width, LinkedWork work) const {
  bool const numeric = IsNumeric(forest_, range);
  double steps = 0;  // Roughly, from root to leaf in all trees. Each takes about a nanosecond.
  for (auto const& shape : std::span{forest_.shapes}.subspan(range.begin, range.Size())) {
    steps += std::bit_width(shape.n_nodes);
  }
  auto const prepare = [this, range, numeric, work = std::move(work)](Stream& stream) -> Launcher {
    auto const weights = std::make_shared<Buffer<float>>(stream, std::span{range.weights});
    LinkedView const trees{On(stream), range.begin, range.end, weights->Data(), numeric};
    // `trees` points into `weights`, which the launcher therefore keeps alive.
    return [&stream, trees, weights, work](RawView const& rows, float* out) {
      work(stream, trees, rows, out);
    };
  };
  return {width, false, steps, prepare};
}

Job Model::Margins(TreeRange const& range, std::size_t n_rows) const {
  auto const add = [formats = FormatsFor(range, n_rows)](Stream& stream, LinkedView const& trees,
                                                         RawView const& rows, float* out) {
    auto const& [padded, compact] = formats;
    if (padded && AddPadded(stream, padded->On(stream), rows, out)) return;
    if (compact && AddCompact(stream, trees, compact->On(stream), rows, out)) return;
    AddLinked(stream, trees, rows, out);
  };
  auto job = LinkedJob(range, forest_.n_outputs, add);
  job.adds = true;
  return job;
}

Job Model::LeafIds(std::uint32_t n_trees) const {
  return LinkedJob({0, n_trees}, n_trees, FindLeafIds);
}

Job Model::Shap(TreeRange const& range, bool interactions) const {
  constexpr double kNanosecondsPerStep = 5;
  NvtxRange const nvtx{"plan shap"};
  auto const traversals =
      std::make_shared<TraversalList const>(Plan().TraversalsOf(forest_, range));
  auto const prepare = [this, traversals, interactions](Stream& stream) -> Launcher {
    auto const list = std::make_shared<Buffer<Traversal>>(stream, std::span{traversals->list});
    ShapView const view{On(stream),   plan_.StepsOn(stream), list->Data(),
                        list->Size(), traversals->depth,     traversals->unit};
    return [&stream, view, list, interactions](RawView const& rows, float* out) {
      ComputeShap(stream, view, rows, interactions, out);
    };
  };
  return {forest_.n_outputs * ShapValuesPerOutput(forest_.n_features, interactions), false,
          kNanosecondsPerStep * static_cast<double>(traversals->n_steps) * (interactions ? 3 : 1),
          prepare};
}

Job Model::ApproxContribs(TreeRange const& range, bool interactions) const {
  for (auto tree = range.begin; tree < range.end; ++tree) {
    if (forest_.trees[tree].output != Tree::kAllOutputs) continue;
    Fail("approx_contribs needs scalar leaves, as in XGBoost. Leave it out to get exact values.");
  }
  return LinkedJob(range, forest_.n_outputs * ShapValuesPerOutput(forest_.n_features, interactions),
                   [&plan = Plan(), interactions](Stream& stream, LinkedView const& trees,
                                                  RawView const& rows, float* out) {
                     ComputeApproxContribs(stream, trees, plan.MeansOn(stream), rows, interactions,
                                           out);
                   });
}

std::vector<double> Model::Expectations(TreeRange const& range) const {
  return Plan().Expectations(forest_, range);
}

}  // namespace shardwood::predict

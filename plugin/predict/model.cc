#include "predict/model.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "predict/shap/shap.h"
#include "runtime/error.h"
#include "runtime/nvtx.h"

namespace shardwood::predict {

ForestView Model::On(Stream& stream) const {
  return {trees_.On(stream, forest_.trees),
          nodes_.On(stream, forest_.nodes),
          categories_.On(stream, forest_.categories),
          leaf_vectors_.On(stream, forest_.leaf_vectors),
          forest_.n_features,
          forest_.n_outputs};
}

std::shared_ptr<PaddedForest const> Model::Padded(TreeRange const& range,
                                                  std::size_t n_rows) const {
  // Making the padded format takes about as long as predicting this many rows without it. So it is
  // made only once that many have come, in one call or in several.
  constexpr std::size_t kBreakEvenRows = 2048;
  // Most boosting rounds add fewer trees than this, and padding those would not pay off.
  constexpr std::size_t kMinTrees = 8;
  if (range.Size() < kMinTrees) return nullptr;
  std::scoped_lock const lock{mutex_};
  if (padded_.range != range) padded_ = {range};
  if (padded_.n_rows < kBreakEvenRows && padded_.n_rows + n_rows >= kBreakEvenRows) {
    NvtxRange const nvtx{"pad trees"};
    padded_.forest = PaddedForest::Make(forest_, range);
  }
  padded_.n_rows += n_rows;
  return padded_.forest;
}

ShapPlan const& Model::Plan() const {
  std::scoped_lock const lock{mutex_};
  plan_.Extend(forest_);
  return plan_;
}

Job Model::LinkedJob(TreeRange const& range, std::size_t width, LinkedWork work) const {
  bool numeric = true;
  double steps = 0;  // Roughly, from root to leaf in all trees. Each takes about a nanosecond.
  for (auto const& shape : std::span{forest_.shapes}.subspan(range.begin, range.Size())) {
    numeric &= !shape.has_categories;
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
  auto const add = [padded = Padded(range, n_rows)](Stream& stream, LinkedView const& trees,
                                                    RawView const& rows, float* out) {
    if (padded && AddPadded(stream, padded->On(stream), rows, out)) return;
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

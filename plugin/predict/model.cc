#include "predict/model.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "predict/shap/shap.h"
#include "runtime/error.h"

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
  // Padding takes about as long as walking this many rows, so it waits until they have come.
  constexpr std::size_t kRowsThatPay = 2048;
  constexpr std::size_t kLeastTrees = 8;  // Most boosting rounds add fewer.
  if (range.Size() < kLeastTrees) return nullptr;
  std::scoped_lock const lock{mutex_};
  if (padded_.range != range) padded_ = {range};
  if (padded_.n_rows < kRowsThatPay && padded_.n_rows + n_rows >= kRowsThatPay) {
    padded_.layout = PaddedForest::Make(forest_, range);
  }
  padded_.n_rows += n_rows;
  return padded_.layout;
}

ShapPlan const& Model::Plan() const {
  std::scoped_lock const lock{mutex_};
  plan_.Extend(forest_);
  return plan_;
}

Job Model::LinkedJob(TreeRange const& range, std::size_t width, LinkedWork work) const {
  bool numeric = true;
  double steps = 0;  // Each takes about a nanosecond.
  for (auto const& shape : std::span{forest_.shapes}.subspan(range.begin, range.Size())) {
    numeric &= !shape.has_categories;
    steps += std::bit_width(shape.n_nodes);
  }
  auto const prepare = [this, range, numeric, work = std::move(work)](Stream& stream) -> Kernel {
    auto const weights = std::make_shared<Buffer<float>>(stream, std::span{range.weights});
    LinkedView const trees{On(stream), range.begin, range.end, weights->Data(), numeric};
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
  auto const tours = std::make_shared<Tours const>(Plan().ToursOf(forest_, range));
  auto const prepare = [this, tours, interactions](Stream& stream) -> Kernel {
    auto const list = std::make_shared<Buffer<Tour>>(stream, std::span{tours->list});
    ShapView const view{On(stream),   plan_.StepsOn(stream), list->Data(),
                        list->Size(), tours->depth,          tours->unit};
    return [&stream, view, list, interactions](RawView const& rows, float* out) {
      Explain(stream, view, rows, interactions, out);
    };
  };
  return {forest_.n_outputs * ExplanationSize(forest_.n_features, interactions), false,
          kNanosecondsPerStep * static_cast<double>(tours->n_steps) * (interactions ? 3 : 1),
          prepare};
}

Job Model::ApproxContribs(TreeRange const& range, bool interactions) const {
  for (auto tree = range.begin; tree < range.end; ++tree) {
    if (forest_.trees[tree].output != Tree::kAllOutputs) continue;
    Fail("approx_contribs needs scalar leaves, as in XGBoost. Leave it out to get exact values.");
  }
  return LinkedJob(range, forest_.n_outputs * ExplanationSize(forest_.n_features, interactions),
                   [&plan = Plan(), interactions](Stream& stream, LinkedView const& trees,
                                                  RawView const& rows, float* out) {
                     ExplainRoughly(stream, trees, plan.MeansOn(stream), rows, interactions, out);
                   });
}

std::vector<double> Model::Expectations(TreeRange const& range) const {
  return Plan().Expectations(forest_, range);
}

}  // namespace shardwood::predict

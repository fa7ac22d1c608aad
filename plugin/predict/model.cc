#include "predict/model.h"

#include <algorithm>
#include <bit>
#include <memory>

namespace shardwood::predict {

ForestView Model::On(Device& device) const {
  return {trees_.On(device, forest_.trees),
          nodes_.On(device, forest_.nodes),
          categories_.On(device, forest_.categories),
          leaf_vectors_.On(device, forest_.leaf_vectors),
          forest_.n_features,
          forest_.n_outputs};
}

double Model::WalkNanoseconds(TreeRange const& range) const {
  std::size_t steps = 0;
  for (auto tree = range.begin; tree < range.end; ++tree) {
    steps += std::bit_width(forest_.shapes[tree].n_nodes);
  }
  return static_cast<double>(steps);
}

Job Model::Margins(TreeRange const& range, std::size_t /*n_rows*/) const {
  auto const shapes = std::span{forest_.shapes}.subspan(range.begin, range.Size());
  bool const numeric = std::ranges::none_of(shapes, &TreeShape::has_categories);
  auto const prepare = [=, this](Device& device) -> Kernel {
    auto const weights = std::make_shared<Buffer<float>>(device, std::span{range.weights});
    LinkedView const trees{On(device), range.begin, range.end, weights->Data(), numeric};
    return [&device, trees, weights](RawView const& rows, float* margins) {
      AddLinked(device, trees, rows, margins);
    };
  };
  return {forest_.n_outputs, true, WalkNanoseconds(range), prepare};
}

Job Model::LeafIds(std::uint32_t n_trees) const {
  auto const prepare = [=, this](Device& device) -> Kernel {
    LinkedView const trees{On(device), 0, n_trees, nullptr, false};
    return [&device, trees](RawView const& rows, float* out) {
      FindLeafIds(device, trees, rows, out);
    };
  };
  return {n_trees, false, WalkNanoseconds({0, n_trees}), prepare};
}

}  // namespace shardwood::predict

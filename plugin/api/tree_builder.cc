#include "api/tree_builder.h"

#include <utility>

#include "runtime/error.h"
#include "tree/grower.h"
#include "tree/projection.h"

namespace shardwood::api {
namespace {

void UploadPlanes(HostGradients const& host, LayoutPtr const& layout, Gradients* out) {
  if (host.n_rows != layout->Rows()) {
    Fail("Mismatching size: there are gradients for ", host.n_rows, " rows, but the matrix has ",
         layout->Rows(), ".");
  }
  out->Reserve(layout, 1, host.n_targets);
  auto const plane = std::make_unique_for_overwrite<GradientPair[]>(host.n_rows);
  for (std::size_t target = 0; target < host.n_targets; ++target) {
    ParallelFor(host.n_rows, 1 << 15, [&](std::size_t row) {
      plane[row] = host.pairs[row * host.row_stride + target * host.target_stride];
    });
    out->Upload({plane.get(), host.n_rows}, target);
  }
}

/// Adds what Shardwood's own parameters say to XGBoost's.
TreeParams WithSettings(TreeParams params, Settings const& settings) {
  if (settings.bootstrap) {
    if (params.sampling == RowSampling::kGradientBased) {
      Fail("bootstrap cannot be combined with sampling_method=gradient_based.");
    }
    params.sampling = RowSampling::kBootstrap;
  }
  // Rows that are streamed have histograms of their own, which take the other half.
  if (auto const budget = settings.placement.max_gpu_memory; budget > 0) {
    params.max_histogram_bytes = budget / kHistogramShare / 2;
  }
  return params;
}

}  // namespace

void RoundGradients::Upload(GivenGradients const& given, LayoutPtr const& layout) {
  UploadPlanes(given.splits, layout, &splits);
  if (given.values.n_targets > 0) {
    UploadPlanes(given.values, layout, &values);
  } else {
    values = {};
  }
}

void CheckTrainable(Fields const& fields) {
  if (fields.layout->TotalRows() == 0) Fail("shard_hist cannot train on a matrix with no rows.");
  if (fields.all_weights_zero) Fail("All weights are zero, so there is nothing to train on.");
}

TreeBuilder::TreeBuilder() : grower_{std::make_unique<Grower>()} {}

TreeBuilder::~TreeBuilder() = default;

void TreeBuilder::Grow(TreeRequest const& request, Settings const& settings,
                       BinnedMatrix const& bins, Fields const& fields,
                       RoundGradients const& gradients, Column<float>* margins) {
  auto params = WithSettings(request.params, settings);
  GradientSlice splits{&gradients.splits, 0,
                       params.split.vector_leaves ? gradients.splits.Planes() : 1};
  GradientSlice values{&gradients.values, 0, gradients.values.Planes()};
  if (auto const n_components = CountComponents(params, splits.count);
      n_components < splits.count) {
    values = splits;
    splits = ProjectGradients(values, n_components, request.key, &projected_);
    params.split.gamma = ProjectedGamma(params.split.gamma, values.count, n_components);
  } else {
    projected_ = {};
  }

  std::function<void()> write_last = [] {};  // Runs while the devices grow the next tree.
  for (std::size_t group = 0; group < request.n_groups; ++group) {
    splits.first = group;
    for (std::size_t index = 0; index < request.n_parallel; ++index) {
      auto const key = request.key.For(Purpose::kTree).With(group).With(index);
      auto tree = grower_->Grow({bins, fields.weights, splits, values, key, {margins, group}},
                                params, write_last);
      write_last = [&request, tree = std::move(tree), group, index] {
        request.write(group, index, tree());
      };
    }
  }
  write_last();
}

std::vector<int> TreeBuilder::LastLeaves() const { return LeafOfEachRow(grower_->Rows()); }

}  // namespace shardwood::api

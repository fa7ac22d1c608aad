#include "api/tree_builder.h"

#include <utility>

#include "data/layout/memory_model.h"
#include "runtime/error.h"
#include "runtime/threads.h"
#include "tree/grow/grower.h"
#include "tree/sampling/projection.h"

namespace shardwood::api {
namespace {

void UploadPlanes(HostGradients const& host, LayoutPtr const& layout, Gradients* out) {
  CheckGradientRows(host.n_rows, layout->Rows());
  out->Reserve(layout, 1, host.n_targets);
  auto const plane = std::make_unique_for_overwrite<GradientPair[]>(host.n_rows);
  for (std::size_t target = 0; target < host.n_targets; ++target) {
    ParallelFor(host.n_rows, 1 << 15, [&](std::size_t row) {
      plane[row] = host.pairs[row * host.row_stride + target * host.target_stride];
    });
    out->Upload({plane.get(), host.n_rows}, target);
  }
}

/// Those of Shardwood's own parameters that tree growth reads. It sees no others, and
/// `DescribeTreeSettings` does not compile unless it names them all.
struct TreeSettings {
  bool bootstrap;
  std::size_t max_gpu_memory;

  explicit TreeSettings(Settings const& settings)
      : bootstrap{settings.bootstrap}, max_gpu_memory{settings.placement.max_gpu_memory} {}
};

/// Adds what Shardwood's own parameters say to XGBoost's.
TreeParams WithSettings(TreeParams params, TreeSettings const& settings) {
  if (settings.bootstrap) {
    if (params.sampling == RowSampling::kGradientBased) {
      Fail("bootstrap cannot be combined with sampling_method=gradient_based.");
    }
    params.sampling = RowSampling::kBootstrap;
  }
  if (auto const budget = settings.max_gpu_memory; budget > 0) {
    params.max_histogram_bytes = HistogramBytesWithin(budget);
  }
  return params;
}

}  // namespace

void RoundGradients::Upload(GivenGradients const& given, LayoutPtr const& layout) {
  if (given.arrays != nullptr) {
    CheckGradientRows(given.arrays->grad.n_rows, layout->Rows());
    ReadGradients(*given.arrays, layout, &splits);
  } else {
    UploadPlanes(given.splits, layout, &splits);
  }
  if (given.values.n_targets > 0) {
    UploadPlanes(given.values, layout, &values);
  } else {
    values = {};
  }
}

Facts DescribeTreeSettings(Settings const& settings) {
  auto const [bootstrap, max_gpu_memory] = TreeSettings{settings};
  return {{"bootstrap", bootstrap ? "1" : "0"}, {"max_gpu_memory", std::to_string(max_gpu_memory)}};
}

void CheckTrainable(Fields const& fields) {
  if (fields.layout->TotalRows() == 0) Fail("shard_hist cannot train on a matrix with no rows.");
  if (fields.all_weights_zero) Fail("All weights are zero, so there is nothing to train on.");
}

TreeBuilder::TreeBuilder() : grower_{std::make_unique<Grower>()} {}

TreeBuilder::~TreeBuilder() = default;

void TreeBuilder::Grow(Communicator& comm, TreeRequest const& request, Settings const& settings,
                       BinnedMatrix const& bins, Fields const& fields,
                       RoundGradients const& gradients, Column<float>* margins,
                       LockedShards* shards) {
  auto params = WithSettings(request.params, TreeSettings{settings});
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

  std::function<void()> write_last = [] {};  // Runs while the devices grow the next trees.
  TreeBatch left{.round_key = request.key,
                 .n_parallel = static_cast<std::uint32_t>(request.n_parallel),
                 .count = static_cast<std::uint32_t>(request.n_groups * request.n_parallel)};
  while (left.count > 0) {
    TreeInput input{bins, fields.weights, splits, values, left, margins, true};
    if (shards != nullptr) input.unlock_bins = [shards] { shards->UnlockAndPin(); };
    auto [count, collect] = grower_->Grow(comm, input, params, write_last);
    write_last = [&request, collect = std::move(collect), left] {
      auto const trees = collect();
      ParallelFor(trees.size(), 1, [&](std::size_t i) {
        auto const place = left.Part(i, 1);
        request.write(place.group, place.index, trees[i]);
      });
    };
    left = left.Part(count, left.count - count);
  }
  if (shards != nullptr) shards->Unlock();
  write_last();
}

std::vector<int> TreeBuilder::LastLeaves() const { return LeafOfEachRow(grower_->Rows()); }

bool TreeBuilder::FreePages() { return grower_->FreePages(); }

}  // namespace shardwood::api

#include "host/updater.h"

#include <xgboost/json.h>

#include <string>

#include "host/dmatrix.h"
#include "host/reg_tree.h"
#include "host/world.h"
#include "runtime/error.h"
#include "src/tree/hist/hist_param.h"
#include "src/tree/param.h"
#include "tree/grower.h"

namespace shardwood::host {
namespace {

using xgboost::tree::TrainParam;

void UploadPlanes(xgboost::linalg::Matrix<xgboost::GradientPair> const& host,
                  LayoutPtr const& layout, Gradients* out) {
  if (host.Shape(0) != layout->Rows()) {
    Fail("Mismatching size: there are gradients for ", host.Shape(0), " rows, but the matrix has ",
         layout->Rows(), ".");
  }
  auto const view = host.HostView();
  out->Reserve(layout, 1, host.Shape(1));
  auto const plane = std::make_unique_for_overwrite<GradientPair[]>(layout->Rows());
  for (std::size_t target = 0; target < host.Shape(1); ++target) {
    ParallelFor(layout->Rows(), 1 << 15, [&](std::size_t row) {
      plane[row] = {view(row, target).GetGrad(), view(row, target).GetHess()};
    });
    out->Upload({plane.get(), layout->Rows()}, target);
  }
}

Constraints ReadConstraints(TrainParam const& param, xgboost::MetaInfo const& info) {
  Constraints constraints{.monotone = param.monotone_constraints,
                          .limits_interactions = !param.interaction_constraints.empty(),
                          .feature_weights = info.feature_weights.ConstHostVector()};
  if (!constraints.limits_interactions) return constraints;
  try {
    xgboost::ParseInteractionConstraint(param.interaction_constraints, &constraints.interactions);
  } catch (dmlc::Error const& error) {
    Fail("Failed to parse feature interaction constraint ", param.interaction_constraints, ": ",
         error.what());
  }
  return constraints;
}

RowSampling ReadSampling(TrainParam const& param, bool bootstrap) {
  if (param.sampling_method == TrainParam::kUniform) {
    return bootstrap ? RowSampling::kBootstrap : RowSampling::kUniform;
  }
  if (bootstrap) Fail("bootstrap cannot be combined with sampling_method=gradient_based.");
  return RowSampling::kGradientBased;
}

}  // namespace

void Upload(xgboost::GradientContainer const& host, LayoutPtr const& layout, RoundGradients* out) {
  UploadPlanes(host.gpair, layout, &out->splits);
  if (host.HasValueGrad()) {
    UploadPlanes(host.value_gpair, layout, &out->values);
  } else {
    out->values = {};
  }
}

void CheckTrainable(Fields const& fields) {
  if (fields.layout->TotalRows() == 0) Fail("shard_hist cannot train on a matrix with no rows.");
  if (fields.all_weights_zero) Fail("All weights are zero, so there is nothing to train on.");
}

struct ShardUpdater::HistParam : xgboost::tree::HistMakerTrainParam {};

ShardUpdater::ShardUpdater(xgboost::Context const* ctx)
    : TreeUpdater{ctx},
      session_{Session::Join(ctx)},
      hist_param_{std::make_unique<HistParam>()},
      grower_{std::make_unique<Grower>()} {
  hist_param_->UpdateAllowUnknown(xgboost::Args{});
}

ShardUpdater::~ShardUpdater() = default;

void ShardUpdater::Configure(xgboost::Args const& args) {
  hist_param_->UpdateAllowUnknown(args);
  if (session_->active) return;  // The booster has read our parameters.
  session_->param.Update(args);
  session_->Apply();
}

void ShardUpdater::LoadConfig(xgboost::Json const& in) {
  auto const& config = xgboost::get<xgboost::Object const>(in);
  if (auto const found = config.find("hist_train_param"); found != config.end()) {
    xgboost::FromJson(found->second, hist_param_.get());
  }
}

void ShardUpdater::SaveConfig(xgboost::Json* out) const {
  (*out)["hist_train_param"] = xgboost::ToJson(*hist_param_);
}

void ShardUpdater::Update(
    TrainParam const* param, xgboost::GradientContainer* gradients, xgboost::DMatrix* matrix,
    xgboost::common::Span<xgboost::HostDeviceVector<xgboost::bst_node_t>> out_positions,
    std::vector<xgboost::RegTree*> const& trees) {
  Together([&] {
    auto const lease = session_->Open(matrix->Info());
    auto const& fields = lease.FreshFields();
    CheckTrainable(fields);
    auto const& bins = lease.Matrix()->Bins(DMatrixSource{ctx_, matrix, nullptr}, param->max_bin);
    RoundGradients uploaded;
    Upload(*gradients, lease.Rows(), &uploaded);
    for (std::size_t i = 0; i < trees.size(); ++i) {
      // An updater is not told the round, so its draws follow the booster's generator.
      Grow(*param, matrix->Info(), bins, fields, uploaded,
           {.trees = {std::vector{trees[i]}},
            .learning_rate = param->learning_rate,
            .key = RandomKey{}.With(ctx_->Rng()())});
      if (i < out_positions.size()) out_positions[i].HostVector() = LeafOfEachRow(grower_->Rows());
    }
  });
}

void ShardUpdater::Grow(TrainParam const& param, xgboost::MetaInfo const& info,
                        BinnedMatrix const& bins, Fields const& fields,
                        RoundGradients const& gradients, TreeOrder const& order) {
  bool const vector_leaves = order.trees[0][0]->IsMultiTarget();
  auto const budget = session_->Current().placement.max_gpu_memory;  // An overflow twin takes half.
  TreeParams const params{
      .split = {param.reg_lambda, param.reg_alpha, param.min_split_loss, param.min_child_weight,
                param.max_delta_step, param.max_depth, param.max_cat_to_onehot,
                static_cast<std::uint32_t>(param.max_cat_threshold), param.colsample_bytree,
                param.colsample_bylevel, param.colsample_bynode, vector_leaves},
      .constraints = ReadConstraints(param, info),
      .learning_rate = order.learning_rate,
      .max_leaves = param.max_leaves,
      .lossguide = param.grow_policy == TrainParam::kLossGuide,
      .subsample = param.subsample,
      .sampling = ReadSampling(param, session_->Current().bootstrap),
      .max_stored_histograms = hist_param_->MaxCachedHistNodes(xgboost::DeviceOrd::CPU()),
      .max_histogram_bytes = budget > 0 ? budget / kHistogramShare / 2 : SIZE_MAX,
      .compare_ranks = hist_param_->debug_synchronize};
  GradientSlice const values{&gradients.values, 0, gradients.values.Planes()};
  std::function<void()> write_last = [] {};  // Runs while the devices grow the next tree.
  for (std::size_t output = 0; output < order.trees.size(); ++output) {
    GradientSlice const splits{&gradients.splits, output,
                               vector_leaves ? gradients.splits.Planes() : 1};
    for (std::size_t i = 0; i < order.trees[output].size(); ++i) {
      auto const key = order.key.For(Purpose::kTree).With(output).With(i);
      MarginSlice const margins{order.margins, output};
      auto tree =
          grower_->Grow({bins, fields.weights, splits, values, key, margins}, params, write_last);
      write_last = [&, tree = std::move(tree), out = order.trees[output][i]] {
        WriteTree(tree(), order.learning_rate, ctx_, out);
      };
    }
  }
  write_last();
}

namespace {

[[maybe_unused]] auto const& kRegistration =
    dmlc::Registry<xgboost::TreeUpdaterReg>::Get()
        ->__REGISTER__(kUpdaterName)
        .describe("Grows trees from histograms of rows that are sharded over GPUs.")
        .set_body([](xgboost::Context const* ctx, xgboost::ObjInfo const*) {
          return new ShardUpdater{ctx};
        });

}  // namespace
}  // namespace shardwood::host
